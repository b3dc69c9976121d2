// Non-maximum suppression: picks the best boxes that do not overlap much.
#include <algorithm>
#include <cmath>

#include "ops/defs/families.h"

namespace assay {
namespace {

struct Candidate {
  int64_t index;
  const Scalar* box;  // the centre's x and y, the width and the height
  double score;
  int64_t label;
};

// The intersection over the union.
double overlap(const Scalar* a, const Scalar* b) {
  const auto shared = [&](int axis) {
    const double a_half = std::fabs(a[axis + 2].real) / 2;
    const double b_half = std::fabs(b[axis + 2].real) / 2;
    return std::max(0.0, std::min(a[axis].real + a_half, b[axis].real + b_half) -
                             std::max(a[axis].real - a_half, b[axis].real - b_half));
  };
  const double both = shared(0) * shared(1);
  return both == 0 ? 0 : both / (std::fabs(a[2].real * a[3].real) + std::fabs(b[2].real * b[3].real) - both);
}

struct Suppression {
  double most_overlap;
  double least_score;
  int64_t most_boxes;
  bool is_by_label;

  // The best box is kept even if its score is too low, as Core ML does. The indices are padded with -1.
  std::vector<int64_t> pick(std::vector<Candidate> candidates) const {
    std::erase_if(candidates, [](const Candidate& each) { return std::isnan(each.score); });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
    std::vector<Candidate> kept;
    std::vector<int64_t> indices(most_boxes, -1);
    for (const Candidate& next : candidates) {
      if (std::ssize(kept) == most_boxes || (next.score < least_score && !kept.empty())) break;
      const auto hides_it = [&](const Candidate& better) {
        return (!is_by_label || better.label == next.label) && overlap(better.box, next.box) > most_overlap;
      };
      if (std::ranges::any_of(kept, hides_it)) continue;
      indices[kept.size()] = next.index;
      kept.push_back(next);
    }
    return indices;
  }

  // `boxes` is [batch, box, 4], `scores` is [batch, box, label], and `out` is [batch, most_boxes].
  void run(const Tensor& boxes, const Tensor& scores, const Tensor& out) const {
    const int64_t labels = scores.size(2);
    for (int64_t entry = 0; entry < boxes.size(0); ++entry) {
      const std::vector<Scalar> corners = elements_of(boxes.sliced(0, entry, 1));
      const std::vector<Scalar> odds = elements_of(scores.sliced(0, entry, 1));
      std::vector<Candidate> candidates;
      for (int64_t i = 0; i < boxes.size(1); ++i) {
        const Scalar* own = &odds[i * labels];
        const Scalar* best = std::ranges::max_element(own, own + labels, {}, &Scalar::real);
        candidates.push_back({i, &corners[4 * i], best->real, best - own});
      }
      std::ranges::copy(pick(std::move(candidates)), out.data<int64_t>() + entry * most_boxes);
    }
  }
};

Value non_maximum_suppression(const Call& call) {
  const bool has_boxes_last = call.node().opset >= 17;
  const auto by_box = [&](const Tensor& x) { return has_boxes_last ? transposed_matrices(x) : x; };
  const Tensor boxes = by_box(real_tensor(call, "boxes", 3));
  const Tensor scores = by_box(real_tensor(call, "scores", 3));
  if (scores.rank() != 3 || boxes.shape() != Shape{scores.size(0), scores.size(1), 4} || scores.size(2) == 0) {
    throw bad_input("boxes {} do not fit scores {}", to_string(call.tensor("boxes").shape()),
                    to_string(call.tensor("scores").shape()));
  }
  const Suppression suppression{call.real("iou_threshold"),
                                call.has("score_threshold") ? call.real("score_threshold") : -HUGE_VAL,
                                call.integer("max_boxes"), call.flag("per_class_suppression")};
  const Tensor picked = call.defer({DType::I64, {boxes.size(0), suppression.most_boxes}},
                                   [=](const Tensor& out) { suppression.run(boxes, scores, out); });
  const Term index = call.term(with_axis(picked, 2));
  const auto rows = [&](const Tensor& x) {
    return by_box(select(less(index, 0), call.term(x).like(0), take_along(x, 1, maximum(index, 0))).tensor());
  };
  Value::Tuple results = {rows(boxes), rows(scores), call.term(picked).as(DType::I32).tensor()};
  const Term count = less_equal(0, call.term(picked)).as(DType::I32).reduce(ScalarOp::Add, {1});
  if (!has_boxes_last) results.emplace_back(without_axes(count.tensor(), {1}));
  return results;
}

}  // namespace

std::vector<Op> detection_ops() {
  return {
      {{"mil non_maximum_suppression(boxes, scores, iou_threshold, score_threshold?, max_boxes, "
        "per_class_suppression=false)"},
       "The best boxes that no better one overlaps too much: their coordinates, scores, indices and, before ios17, "
       "count",
       non_maximum_suppression},
  };
}

}  // namespace assay
