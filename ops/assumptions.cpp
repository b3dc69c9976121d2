#include "ops/assumptions.h"

#include <algorithm>
#include <array>

namespace assay {
namespace {

struct Answer {
  std::string_view name;
  std::string_view meaning;
};

struct Topic {
  std::string_view name;
  std::string_view doubt;
  std::array<Answer, 2> answers;
};

constexpr std::array kTopics = {
    Topic{"round",
          "this rounds a tie, and TVM has changed which way ties go",
          {{{"away", "away from zero, as up to v0.23"}, {"even", "to even, as from v0.24"}}}},
    Topic{"batch-norm",
          "batch_norm without `training=` has meant two things",
          {{{"batch", "the statistics of the batch, as TVM's own lowering took up to v0.19"},
            {"running", "the stored mean and variance, as the framework does in inference"}}}},
};

Error with_answers(Error error, const Topic& topic) {
  for (const Answer& answer : topic.answers)
    error.note(fmt::format("--assume {}={}: {}", topic.name, answer.name, answer.meaning));
  return error;
}

}  // namespace

Assumptions parse_assumptions(const std::vector<std::string>& given, Assumptions implied) {
  for (const std::string& text : given) {
    const size_t equals = std::min(text.find('='), text.size());
    const std::string answer = text.substr(std::min(equals + 1, text.size()));
    const auto* topic = std::ranges::find(kTopics, text.substr(0, equals), &Topic::name);
    if (topic == kTopics.end() || std::ranges::count(topic->answers, answer, &Answer::name) == 0) {
      Error error = bad_input("--assume does not take \"{}\"", text);
      for (const Topic& each : kTopics) {
        if (topic == kTopics.end() || topic == &each) error = with_answers(error, each);
      }
      throw Error(error);
    }
    implied[std::string(topic->name)] = answer;
  }
  return implied;
}

std::string_view assumed(const Context& context, std::string_view topic) {
  if (!context.assumptions) return {};
  const auto found = context.assumptions->find(topic);
  return found == context.assumptions->end() ? std::string_view() : found->second;
}

const Assumptions& arbitrary_assumptions() {
  static const Assumptions all = [] {
    Assumptions first;
    for (const Topic& topic : kTopics) first.emplace(topic.name, topic.answers[0].name);
    return first;
  }();
  return all;
}

Error ask_for(std::string_view topic) {
  const Topic& asked = kTopics.at(std::ranges::find(kTopics, topic, &Topic::name) - kTopics.begin());
  return with_answers(bad_input("{}; the text does not tell which applies", asked.doubt), asked);
}

}  // namespace assay
