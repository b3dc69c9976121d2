// The builtins of TVM's attention KV cache, after src/runtime/relax_vm/lm_support.cc.
#include "ops/kv_cache.h"

#include "ops/runtime/builtins.h"

namespace assay {

void KvCache::write(int64_t first, const Tensor& rows, const Context& context) {
  TensorType type = rows.type();
  const int64_t end = first + rows.size(0);
  const Shape row_shape(type.shape.begin() + 1, type.shape.end());
  if (row_shape != row_shape_.value_or(row_shape) || (rows_ && rows_.dtype() != rows.dtype())) {
    throw fault("cannot put {} in a cache whose rows are {}{}", to_string(type), rows_ ? name_of(rows_.dtype()) : "",
                to_string(row_shape_.value_or(row_shape)));
  }
  row_shape_ = row_shape;
  if (!rows_ || end > rows_.size(0) || (first < viewed_ && rows_.is_shared())) {
    type.shape[0] = std::max(end, length_) + std::max(end, length_) / 4 + 16;
    const Tensor grown = context.is_check ? placeholder(type) : Tensor::allocate(type, context.precision);
    if (rows_ && !context.is_check)
      Term(rows_.sliced(0, 0, length_), context.precision).store(grown.sliced(0, 0, length_));
    rows_ = grown;
    viewed_ = 0;
  }
  if (!context.is_check) Term(rows, context.precision).store(rows_.sliced(0, first, rows.size(0)));
  for (const auto& origin : origins_of(rows)) origin->is_read = true;
  length_ = std::max(length_, end);
}

Tensor KvCache::view(const std::optional<Shape>& shape) {
  if (!rows_) throw bad_input("this cache has never held a row, so its type is unknown");
  Shape filled = rows_.shape();
  if (history_ && shape && !shape->empty() && shape->front() > length_) {
    filled[0] = shape->front() - length_;
    history_->type = {rows_.dtype(), filled};
    history_->is_read = true;
    length_ = filled[0] = shape->front();
    rows_ = placeholder({rows_.dtype(), filled});
  }
  history_.reset();
  filled[0] = length_;
  if (shape && *shape != filled)
    throw fault("the cache holds {}, but is viewed as {}", to_string(filled), to_string(*shape));
  viewed_ = std::max(viewed_, length_);
  return rows_.sliced(0, 0, length_);
}

namespace {

KvCache& cache_in(const Value& value) {
  auto* cache = value.object<KvCache>();
  if (!cache) throw bad_input("expected a KV cache, but got {}", describe(value));
  return *cache;
}

Value create(const Call& call) {
  const auto cache = std::make_shared<KvCache>();
  const Shape reserved = call.integers("reserve_shape");
  const int64_t fill = call.integer("fill");
  if (reserved.empty()) throw bad_input("a cache needs at least one axis");
  cache->expect_rows(Shape(reserved.begin() + 1, reserved.end()));
  if (fill == 0) return std::shared_ptr<Object>(cache);

  if (call.value("init").object<Object>()) {
    throw bad_input("the cache starts with rows of a constant that the dump omits")
        .note("supply metadata.N.npy with --inputs, or add --shape metadata.N=SIZES:DTYPE");
  }
  const Tensor& rows = call.tensor("init");
  if (fill > rows.size(0)) throw fault("the cache starts with {} rows, but only {} are given", fill, rows.size(0));
  cache->write(0, fill < 0 ? rows : rows.sliced(0, 0, fill), call.context());
  cache->window_cursor = cache->length();
  return std::shared_ptr<Object>(cache);
}

Value append(const Call& call) {
  KvCache& cache = cache_in(call.value("cache"));
  cache.write(cache.length(), call.tensor("rows"), call.context());
  return call.value("cache");
}

Value update(const Call& call) {
  KvCache& cache = cache_in(call.value("cache"));
  const Tensor& rows = call.tensor("rows");
  if (rows.size(0) != cache.length())
    throw fault("the cache has {} rows, but is updated with {}", cache.length(), rows.size(0));
  cache.write(0, rows, call.context());
  return call.value("cache");
}

Value window_override(const Call& call) {
  KvCache& cache = cache_in(call.value("cache"));
  const Tensor& rows = call.tensor("rows");
  const int64_t size = call.integer("size");
  const int64_t sinks = call.integer("sinks");
  if (sinks < 0 || size < cache.window_cursor || rows.size(0) > size - sinks || cache.window_cursor > cache.length()) {
    throw fault("{} rows do not fit a window of {} with {} sinks", rows.size(0), size, sinks);
  }
  const int64_t fitting = std::min(rows.size(0), size - cache.window_cursor);
  cache.write(cache.window_cursor, rows.sliced(0, 0, fitting), call.context());
  cache.window_cursor += fitting;
  if (fitting < rows.size(0)) {
    cache.write(sinks, rows.sliced(0, fitting, rows.size(0) - fitting), call.context());
    cache.window_cursor = sinks + rows.size(0) - fitting;
  }
  return call.value("cache");
}

Value drop_rows(const Call& call) {
  const auto* caches = call.value("caches").tuple();
  for (const Value& each : caches ? *caches : Value::Tuple{call.value("caches")}) {
    KvCache& cache = cache_in(each);
    const int64_t count = call.has("count") ? call.integer("count") : cache.length();
    if (count < 0 || count > cache.length())
      throw fault("cannot drop {} rows from a cache of {}", count, cache.length());
    cache.truncate(cache.length() - count);
    if (!call.has("count")) cache.window_cursor = 0;
  }
  return Value::Tuple();
}

Op builtin(const std::vector<std::string>& endings, std::string meaning, std::function<Value(const Call&)> run) {
  Op op{.meaning = std::move(meaning), .run = std::move(run), .traits = Op::kStateful};
  for (const std::string& ending : endings) op.spellings.push_back("packed vm.builtin.attention_kv_cache_" + ending);
  return op;
}

}  // namespace

std::vector<Op> kv_cache_ops() {
  return {
      builtin({"create(init, reserve_shape, fill)"},
              "A new cache with the first `fill` rows of init, or all if that is negative", create),
      builtin({"append(cache, rows)"}, "Adds rows to a cache", append),
      builtin({"view(cache, shape?)"}, "The rows of a cache",
              [](const Call& call) {
                return cache_in(call.value("cache"))
                    .view(call.has("shape") ? std::optional(call.integers("shape")) : std::nullopt);
              }),
      builtin({"update(cache, rows)"}, "Replaces all rows of a cache", update),
      builtin({"window_override(cache, rows, size, sinks=0)", "window_override_with_sinks(cache, rows, size, sinks)"},
              "Writes rows into a ring of `size`, which wraps to row `sinks`", window_override),
      builtin({"array_popn(caches, count)", "array_clear(caches)"}, "Drops the last rows of each cache, or all",
              drop_rows),
  };
}

}  // namespace assay
