// The paged KV cache, after src/runtime/vm/paged_kv_cache.cc. Pages only say where rows lie, so each sequence simply
// keeps its rows. Of the kernels that the cache is created with, only the one that rotates is run.
#include <algorithm>
#include <cmath>

#include "ops/defs/families.h"
#include "ops/runtime/attention.h"
#include "ops/runtime/memory.h"
#include "ops/runtime/paged_settings.h"
#include "ops/runtime/sequences.h"

namespace assay {
namespace {

using Part = SequenceState::Part;
using Tensors = std::vector<Tensor>;

enum Rows : uint8_t { kKeys, kValues };

Tensor rows_of(const Tensor& tokens, const Part& part) { return tokens.sliced(0, part.first, part.count); }

Tensor positions_from(int64_t first, int64_t count) {
  return (Term::position({count}, 0, Precision::Declared) + static_cast<double>(first)).as(DType::I32).tensor();
}

class PagedCache final : public SequenceState {
 public:
  explicit PagedCache(PagedSettings given) : settings(std::move(given)) {}

  std::string description() const override { return "a paged KV cache"; }

  Tensor positions() {
    Tensors runs;
    for (const Part& part : parts()) runs.push_back(positions_from(part.sequence->length, part.count));
    return concatenate(runs, 0, false, Precision::Declared);
  }

  int64_t layer_in(const Call& call) const {
    const int64_t layer = call.integer("layer");
    if (layer < 0 || layer >= settings.layers) throw fault("the cache has no layer {}", layer);
    return layer;
  }

  // A sequence's rows from before this call, or with those that it has added. None have the type of `like`.
  static Tensor rows(const Part& part, int64_t layer, Rows which, bool with_new, const Tensor& like) {
    const Sequence& sequence = *part.sequence;
    const ByLayer& from = with_new ? sequence.next : sequence.held;
    const auto found = from.find({layer, which});
    const int64_t length = sequence.length + (with_new ? part.count : 0);
    if ((found == from.end() ? 0 : found->second.size(0)) != length)
      throw fault("layer {} of the cache is read, but not all of the {} tokens were put in it", layer, length);
    return found == from.end() ? like.sliced(0, 0, 0) : found->second;
  }

  void append(int64_t layer, Rows which, const Tensor& tokens, const Context& context) {
    for (const Part& part : parts(tokens.size(0))) {
      const Tensor all =
          concatenate({rows(part, layer, which, false, tokens), rows_of(tokens, part)}, 0, false, context.precision);
      part.sequence->next[{layer, which}] = context.is_check ? placeholder(all.type()) : dense(all);
    }
  }

  AttentionMask mask_of(int64_t layer) {
    if (layer >= std::ssize(settings.slides) || !settings.slides[layer]) return {};
    const auto outgrows = [&](const Part& part) { return part.sequence->length + part.count > settings.window; };
    if (settings.rotary.mode == Rotary::Mode::InsideAttention ||
        (!settings.states_window && std::ranges::any_of(parts(), outgrows)))
      throw bad_input("assay cannot run this sliding layer: releases of TVM disagree on what it sees");
    return {.window = settings.window};
  }

  const PagedSettings settings;

 private:
  void forget(Sequence& sequence, int64_t count) override {
    for (auto& [key, rows] : sequence.held) rows = rows.sliced(0, 0, std::min(rows.size(0), sequence.length - count));
  }
};

PagedCache& cache_in(const Call& call) { return state_in<PagedCache>(call, "paged", "a paged KV cache"); }

// For the builtins that take q and k as they are.
PagedCache& unrotating_cache_in(const Call& call) {
  PagedCache& cache = cache_in(call);
  if (cache.settings.rotary.mode == Rotary::Mode::InsideAttention)
    throw bad_input("assay cannot run {} on a cache that rotates inside attention", call.node().callee);
  return cache;
}

const Tensor& read(const Call& call, std::string_view name, size_t rank) {
  const Tensor& tensor = real_tensor(call, name);
  if (tensor.rank() != rank) throw fault("`{}` must have {} axes, but is {}", name, rank, to_string(tensor.type()));
  mark_read(tensor);
  return tensor;
}

// Attention, as a function of tensors alone.
struct Batch {
  std::vector<Part> parts;
  double scale = 1;
  AttentionMask mask;

  // `own` is q, and then the k and v of the same tokens if it attends to those. `held` has the keys and the values of
  // each sequence, or is empty.
  Value::Tuple run(const Tensors& own, const Tensors& held, Precision precision) const {
    Tensors values;
    Tensors log_sums;
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto seen = [&](Rows which) {
        Tensors runs;
        if (!held.empty()) runs.push_back(held[2 * i + which]);
        if (own.size() > 1) runs.push_back(rows_of(own[1 + which], parts[i]));
        return runs.size() == 1 ? runs[0] : concatenate(runs, 0, false, precision);
      };
      const Attended attended = attend(rows_of(own[0], parts[i]), seen(kKeys), seen(kValues), scale, mask, precision);
      values.push_back(attended.values);
      log_sums.push_back(attended.log_sums);
    }
    return {concatenate(values, 0, false, precision), concatenate(log_sums, 0, false, precision)};
  }
};

Tensors tensors_in(const Value& value) {
  Tensors all;
  for_each_tensor(value, [&](const Tensor& tensor) { all.push_back(tensor); });
  return all;
}

Value tuple_of(const Tensors& tensors) { return Value::Tuple(tensors.begin(), tensors.end()); }

// Computes a result, and tells the host how, so that `diff` and `check` can compute it again.
Value repeatably(const Call& call, std::vector<Value> operands, const Host::Repeat& compute) {
  call.context().host->result_follows_from(operands, compute);
  return compute(std::move(operands), call.precision());
}

Value attention(const Call& call, const Batch& batch, const Tensors& own, const Tensors& held, bool gives_log_sums) {
  return repeatably(call, {tuple_of(own), tuple_of(held)}, [=](std::vector<Value> operands, Precision precision) {
    const Value::Tuple both = batch.run(tensors_in(operands[0]), tensors_in(operands[1]), precision);
    return gives_log_sums ? Value(both) : both[0];
  });
}

Tensors held_rows(PagedCache& cache, int64_t layer, bool with_new, const Tensor& keys, const Tensor& values) {
  Tensors held;
  for (const Part& part : cache.parts()) {
    held.push_back(PagedCache::rows(part, layer, kKeys, with_new, keys));
    held.push_back(PagedCache::rows(part, layer, kValues, with_new, values));
  }
  return held;
}

Value fused_attention(const Call& call) {
  PagedCache& cache = cache_in(call);
  const PagedSettings& settings = cache.settings;
  const Tensor& qkv = read(call, "qkv", 3);
  if (qkv.size(1) != settings.query_heads + 2 * settings.kv_heads || qkv.size(2) != settings.key_size) {
    throw fault("{} does not hold {} query heads and twice {} KV heads of size {}", to_string(qkv.type()),
                settings.query_heads, settings.kv_heads, settings.key_size);
  }
  const int64_t layer = cache.layer_in(call);
  const double divisor = settings.divides_scale ? std::sqrt(static_cast<double>(settings.key_size)) : 1;
  const Batch batch{cache.parts(qkv.size(0)), call.real("scale") / divisor, cache.mask_of(layer)};
  const Tensor positions = cache.positions();
  const Tensors own = split_and_rotate(settings, qkv, positions, call.context());
  const Tensors held = held_rows(cache, layer, false, own[1], own[2]);
  cache.append(layer, kKeys, own[1], call.context());
  cache.append(layer, kValues, own[2], call.context());
  call.context().host->result_follows_from(
      {qkv, tuple_of(held)}, [=, context = call.context()](std::vector<Value> operands, Precision precision) {
        // A kernel has no precision between its own and float64.
        const Context rotating = context.in(precision == Precision::F64 ? precision : Precision::Declared);
        return batch.run(split_and_rotate(settings, *operands[0].get<Tensor>(), positions, rotating),
                         tensors_in(operands[1]), precision)[0];
      });
  return batch.run(own, held, call.precision())[0];
}

Value shared_attention(const Call& call) {
  PagedCache& cache = unrotating_cache_in(call);
  const Tensors own = {read(call, "q", 3), read(call, "k", 3), read(call, "v", 3)};
  const int64_t layer = cache.layer_in(call);
  for (const Tensor& each : own) cache.parts(each.size(0));
  return attention(call, {cache.parts(), call.real("scale"), cache.mask_of(layer)}, own,
                   held_rows(cache, layer, false, own[1], own[2]), false);
}

Value self_attention(const Call& call) {
  PagedCache& cache = unrotating_cache_in(call);
  const Tensors own = {read(call, "q", 3), read(call, "k", 3), read(call, "v", 3)};
  for (const Tensor& each : own) cache.parts(each.size(0));
  return attention(call, {cache.parts(), call.real("scale")}, own, {}, true);
}

// When every sequence adds one token, TVM appends first, so that this sees the new token too.
Value cross_attention(const Call& call) {
  PagedCache& cache = unrotating_cache_in(call);
  const PagedSettings& settings = cache.settings;
  const Tensor& q = read(call, "q", 3);
  const bool with_new = !settings.supports_windows && std::ssize(cache.parts(q.size(0))) == q.size(0);
  const Tensors held = held_rows(cache, cache.layer_in(call), with_new,
                                 Tensor::allocate({q.dtype(), {0, settings.kv_heads, settings.key_size}}),
                                 Tensor::allocate({q.dtype(), {0, settings.kv_heads, settings.value_size}}));
  return attention(call, {cache.parts(), call.real("scale"), {.is_causal = false}}, {q}, held, true);
}

// The values of latent attention are the start of its keys.
Value append_latent(const Call& call) {
  PagedCache& cache = cache_in(call);
  const Tensor& kv = read(call, "kv", 2);
  if (kv.size(1) != cache.settings.key_size || kv.size(1) < cache.settings.value_size)
    throw fault("cannot put {} in a cache whose rows have {} elements", to_string(kv.type()), cache.settings.key_size);
  const Tensor keys = reshaped(kv, {kv.size(0), 1, kv.size(1)});
  cache.append(cache.layer_in(call), kKeys, keys, call.context());
  cache.append(cache.layer_in(call), kValues, keys.sliced(2, 0, cache.settings.value_size), call.context());
  return call.value("paged");
}

// In place: in a late stage, the first two operands are allocations.
Value merge_attention(const Call& call) {
  const Value first = loaded(Value::Tuple{call.value("ref"), call.value("ref2")});
  if (tensors_in(first).size() != 2) throw bad_input("{} takes a cache and four tensors", call.node().callee);
  for_each_tensor(first, mark_read);
  Value result = repeatably(call, {first, read(call, "other", 3), read(call, "other_sums", 2)},
                            [](std::vector<Value> operands, Precision precision) {
                              const Tensors all = tensors_in(std::move(operands));
                              const Attended both = merged({all[0], all[1]}, {all[2], all[3]}, precision);
                              return Value::Tuple{both.values, both.log_sums};
                            });
  store_in(Value::Tuple{call.value("ref"), call.value("ref2")}, result);
  return result;
}

// In autumn 2023, tensors are (sequences, tokens, heads, size).
Tensor read_batched(const Call& call, std::string_view name) {
  const Tensor& tensor = read(call, name, 4);
  return reshaped(tensor, {tensor.size(0) * tensor.size(1), tensor.size(2), tensor.size(3)});
}

Value append_2023(const Call& call) {
  PagedCache& cache = cache_in(call);
  cache.append(cache.layer_in(call), kKeys, read_batched(call, "k"), call.context());
  cache.append(cache.layer_in(call), kValues, read_batched(call, "v"), call.context());
  return call.value("paged");
}

Value attention_2023(const Call& call) {
  PagedCache& cache = cache_in(call);
  const bool rotates = call.flag("rotates");
  if (!call.value("kernel").object<Closure>() || (rotates && call.real("rotary_scale") != 1))
    throw bad_input("assay does not know this form of {}", call.node().callee);
  const Tensor q = read_batched(call, "q");
  const Batch batch{cache.parts(q.size(0)), 1 / std::sqrt(static_cast<double>(q.size(2)))};
  const Rotary rotary{.width = q.size(2), .theta = call.real("theta")};
  const Tensors held = held_rows(cache, cache.layer_in(call), true, q, q);
  return repeatably(
      call, {call.value("q"), tuple_of(held)},
      [=, positions = cache.positions(), flat = q.shape()](std::vector<Value> operands, Precision precision) {
        const Tensor& given = *operands[0].get<Tensor>();
        Tensor queries = reshaped(given, flat);
        Tensors rows = tensors_in(operands[1]);
        if (rotates) queries = rotated(rotary, queries, positions, precision);
        for (size_t i = 0; rotates && i < rows.size(); i += 2)
          rows[i] = rotated(rotary, rows[i], positions_from(0, rows[i].size(0)), precision);
        return reshaped(*batch.run({queries}, rows, precision)[0].get<Tensor>(), given.shape());
      });
}

Value create(PagedSettings settings) {
  return std::shared_ptr<Object>(std::make_shared<PagedCache>(std::move(settings)));
}

// Until March 2024 the names began with `paged_`.
Op builtin(const std::string& ending, std::string meaning, Value (*run)(const Call&), bool had_old_name = false) {
  Op op{{"packed vm.builtin.attention_kv_cache_" + ending}, std::move(meaning), run, Op::kStateful};
  if (had_old_name) op.spellings.push_back("packed vm.builtin.paged_attention_kv_cache_" + ending);
  return op;
}

}  // namespace

std::vector<Op> paged_cache_ops() {
  return {
      {{"packed vm.builtin.paged_attention_kv_cache_create(all...)",
        "packed vm.builtin.paged_attention_kv_cache_create_reduced(all...)"},
       "A new paged KV cache",
       [](const Call& call) { return create(read_paged_settings(call)); },
       Op::kStateful},
      {{"packed mlc.create_paged_kv_cache_generic(all...)"},
       "A new paged KV cache, before MLC-LLM has made its kernels",
       [](const Call& call) { return create(read_generic_settings(call)); },
       Op::kStateful},
      builtin("attention_with_fused_qkv(paged, layer, scale, qkv, out?)",
              "Splits and rotates q, k and v, appends k and v, and attends causally over each sequence",
              fused_attention, true),
      builtin("attention_with_shared_kv(paged, layer, scale, q, k, v, out?)",
              "Attends causally over another layer's rows and these, and appends nothing", shared_attention),
      builtin("self_attention(paged, layer, scale, q, k, v, out?, out2?)",
              "Attends causally over the new tokens alone, and gives the log-sums too", self_attention),
      builtin("cross_attention(paged, layer, scale, q, out?, out2?)",
              "Attends over the cache alone, and gives the log-sums too", cross_attention),
      builtin("append_mla_kv(paged, layer, kv)", "Appends the rows of latent attention", append_latent),
      builtin("merge_attn_output_inplace(paged, ref, ref2, other, other_sums)",
              "The attention over two sets of keys, from that over each", merge_attention),
      builtin(
          "get_query_positions(paged)", "The position of each new token in its sequence",
          [](const Call& call) { return Value(cache_in(call).positions()); }, true),
      {{"packed vm.builtin.paged_attention_kv_cache_append(paged, kernel, k, v, layer)"},
       "Appends k and v, as in autumn 2023",
       append_2023,
       Op::kStateful},
      {{"packed vm.builtin.paged_attention_kv_cache_attention(paged, kernel, q, layer, rotates=false, rotary_scale=1, "
        "theta=1e4, out?)"},
       "Rotates and attends causally over what was appended, as in autumn 2023",
       attention_2023,
       Op::kStateful},
  };
}

}  // namespace assay
