#include "golden/diff/diff.h"

#include <algorithm>
#include <utility>

#include "golden/diff/judge.h"
#include "golden/diff/other.h"
#include "golden/verify.h"
#include "ir/error.h"
#include "ops/numeric/rounding.h"

namespace assay::diff {
namespace {

using Status = Comparison::Status;

bool judges_by_replay(const Options& options) { return !options.exact && !options.rtol && !options.atol; }

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class Comparer final : public StepObserver {
 public:
  Comparer(const Options& options, const Session& session)
      : options_(options),
        session_(session),
        other_(options.other, options.mapping),
        replays_(judges_by_replay(options)) {}

  void begin_step(const PlanStep& step, size_t number, size_t /*count*/) override {
    const auto& steps = session_.steps();
    const auto calls_before = std::ranges::count(steps.begin(), steps.begin() + static_cast<int64_t>(number),
                                                 step.function, &PlanStep::function);
    step_ = step.name;
    chat_folders_[step_] = step.function == "decode" ? fmt::format("decode_{}", calls_before) : step.function;
    if (std::ranges::count(steps, step.function, &PlanStep::function) == 1) unrepeated_steps_.insert(step_);
  }

  bool wants(const Site& /*site*/) override { return true; }
  bool follows_applications() const override { return true; }

  void applied(const Application& application) override {
    if (replays_) tape_.record(application);
    last_call_ = application.kernel ? other_.next_call(chat_folders_[step_], application.kernel->name) : std::nullopt;
    last_operands_ = application.operands.size();
  }

  void observe(const Site& site, Value& value) override {
    size_t position = last_operands_;
    const auto call = site.node->kind == Node::Kind::Call ? std::exchange(last_call_, std::nullopt) : std::nullopt;
    const auto visit = [&](const auto& self, const Value& part, const std::string& suffix) -> Value {
      if (const auto* tuple = part.tuple()) {
        Value::Tuple elements;
        for (const Value& element : *tuple)
          elements.push_back(self(self, element, fmt::format("{}.{}", suffix, elements.size())));
        return elements;
      }
      const auto* tensor = part.get<Tensor>();
      if (!tensor || is_placeholder(*tensor)) return part;
      const TensorKey key = {site.name() + suffix, step_,
                             session_.options().ranks > 1 ? std::optional(site.rank) : std::nullopt, site.path,
                             site.iterations};
      std::vector<std::string> names = names_for(key, key.name);
      if (!site.node->label.empty())
        std::ranges::move(names_for(key, site.node->label + suffix), std::back_inserter(names));
      if (call) names.push_back(*call + std::to_string(position++));
      return compare(key, names, *tensor, site.node);
    };
    value = visit(visit, value, "");
  }

  // Results that no variable holds, or that the other side has under the name of an output only.
  void compare_outputs(const std::vector<Output>& outputs) {
    std::set<std::string> steps_seen;
    for (const Output& output : outputs) {
      const TensorKey key = {output.name, output.step};
      std::vector<std::string> names = names_for(key, key.name);
      if (steps_seen.insert(output.step).second) names.push_back(chat_folders_[output.step] + "/logits");
      const size_t before = report_.comparisons.size();
      compare(key, names, output.tensor, nullptr);
      const auto is_this = [&](const Comparison& done) {
        return done.key.name == key.name && done.key.step == key.step;
      };
      if (report_.comparisons.size() == before && std::ranges::none_of(report_.comparisons, is_this))
        report_.missing.push_back(to_string(key));
    }
  }

  Report finish() && {
    report_.unmatched = other_.untaken();
    if (report_.comparisons.empty()) {
      throw bad_input("nothing in {} matches a variable of the model", options_.other.string())
          .note(report_.unmatched.empty() ? "it holds no tensors" : "it holds " + listed(report_.unmatched))
          .note("the outputs are " + listed(report_.missing))
          .note(R"(name the files after the variables, or add --map FILE with {"variable": "their name"})");
    }
    return std::move(report_);
  }

 private:
  // The ways in which a plain folder may spell it. A name that leaves something out serves only where that is no doubt.
  std::vector<std::string> names_for(const TensorKey& key, const std::string& name) const {
    std::string stem = key.path.empty() ? name : key.path + "." + name;
    for (const int64_t iteration : key.iterations) stem += fmt::format(".{}", iteration);
    std::vector<std::string> names;
    if (!key.step.empty()) names = {key.step + "." + stem, key.step + "/" + stem};
    if (unrepeated_steps_.contains(key.step)) names.push_back(stem);
    for (size_t i = 0, count = names.size(); key.rank && i < count; ++i)
      names.push_back(fmt::format("rank{}/{}", *key.rank, names[i]));
    if (key.rank.value_or(0) != 0) names.erase(names.begin(), names.begin() + std::ssize(names) / 2);
    std::ranges::reverse(names);
    return names;
  }

  // Returns the tensor that the run goes on with.
  Tensor compare(const TensorKey& key, const std::vector<std::string>& names, const Tensor& ours, const Node* node) {
    Tensor theirs = other_.take(key, names, ours.type());
    if (!theirs) return ours;
    const Origin origin = tape_.origin_of(ours);
    Comparison& comparison = report_.comparisons.emplace_back(Comparison{key, ours.type()});
    const bool is_flat = without_ones(theirs.shape()).size() <= 1 && theirs.count() == ours.count();
    const bool fits = is_flat || without_ones(theirs.shape()) == without_ones(ours.shape());
    if (fits) {
      theirs = reshaped(theirs, ours.shape());
      if (is_float(ours.dtype()) &&
          (!is_float(theirs.dtype()) ||
           format_of(theirs.dtype()).fraction_bits < format_of(ours.dtype()).fraction_bits) &&
          replays_) {
        throw bad_input("the other side's `{}` is {}, which is narrower than the declared {}", key.name,
                        name_of(theirs.dtype()), name_of(ours.dtype()));
      }
      const bool is_drawn = node && node->op && (node->op->traits & Op::kRandom) != 0;
      if (replays_ && !is_drawn) judge_by_replay(theirs, ours, origin, options_, comparison);
      if (!replays_) judge_by_tolerance(theirs, ours, options_, comparison);
    } else {
      comparison.status = Status::Faulty;
      comparison.diagnosis = {"shape", "the other side's tensor has the shape " + to_string(theirs.shape())};
    }

    const bool is_faulty = comparison.status == Status::Faulty;
    if (!is_faulty && origin.follows_fault) comparison.status = Status::Inherits;
    if (origin.step) node = origin.step->application.node;
    if (is_faulty && node) comparison.op = node->callee;
    if (is_faulty && node && node->span) comparison.location = locate(node->span);
    // Wrong integers would only make later ops fault, so the run goes on with its own.
    const bool substitutes = replays_ && fits && !(is_faulty && !is_float(ours.dtype()));
    const Tensor next = substitutes ? dense(Term(theirs, Precision::Declared).as(ours.dtype()).tensor()) : ours;
    if (replays_)
      tape_.mark(next, {.dumped = substitutes ? theirs : ours, .follows_fault = is_faulty || origin.follows_fault});
    return next;
  }

  const Options& options_;
  const Session& session_;
  OtherSide other_;
  bool replays_;
  Tape tape_;
  Report report_;
  std::string step_;
  std::set<std::string> unrepeated_steps_;           // whose function no other step calls
  std::map<std::string, std::string> chat_folders_;  // by step
  std::optional<std::string> last_call_;
  size_t last_operands_ = 0;
};

}  // namespace

const Comparison* Report::culprit() const {
  const auto found = std::ranges::find(comparisons, Status::Faulty, &Comparison::status);
  return found == comparisons.end() ? nullptr : &*found;
}

Report compare(const Options& options) {
  const Manifest golden = read_manifest(options.golden);
  std::vector<std::string> changes = changed_sources(golden);
  std::ranges::move(damaged_tensors(golden, options.golden), std::back_inserter(changes));
  if (!changes.empty()) {
    throw bad_input("{} cannot be replayed: {}", options.golden.string(), listed(changes, 3))
        .note("`assay verify` says whether its results still hold");
  }
  RunOptions run = golden.options;
  if (judges_by_replay(options)) run.precision = Precision::Declared;
  Session session(run);
  Comparer comparer(options, session);
  comparer.compare_outputs(session.run(comparer));
  return std::move(comparer).finish();
}

}  // namespace assay::diff
