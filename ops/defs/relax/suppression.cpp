// Relax's non-maximum suppression, after topi/vision/nms.py. A row that holds no box is all -1.
#include <algorithm>
#include <cmath>

#include "ops/defs/relax/adapters.h"
#include "ops/numeric/arithmetic.h"
#include "ops/numeric/rounding.h"

namespace assay {
namespace {

struct Box {
  std::vector<double> row;
  int64_t index = -1;  // among those given; -1 once it is suppressed
};

using Boxes = std::vector<Box>;

// Of a tensor that is [batch, boxes, row].
Boxes boxes_of(const Tensor& x, int64_t entry) {
  const std::vector<Scalar> numbers = elements_of(x.sliced(0, entry, 1));
  Boxes boxes(x.size(1));
  for (int64_t i = 0; i < std::ssize(boxes); ++i) boxes[i].index = i;
  for (int64_t i = 0; i < std::ssize(numbers); ++i) boxes[i / x.size(2)].row.push_back(numbers[i].real);
  return boxes;
}

// Gathers the results, entry by entry.
class Listing {
 public:
  explicit Listing(const Tensor& like) : like_(like), held_(like.storage().dtype()) {}

  void add(Boxes boxes) {
    counts_.push_back(std::ssize(boxes));
    boxes.resize(like_.size(1));
    for (Box& box : boxes) {
      box.row.resize(like_.size(2), -1);
      for (const double number : box.row) rows_.push_back(scalar_of(held_, number));
      indices_.push_back(box.index);
    }
  }

  Tensor rows() const { return tensor_of({held_, like_.shape()}, rows_).declared_as(like_.dtype()); }
  Tensor indices() const { return integer_tensor({DType::I32, {like_.size(0), like_.size(1)}}, indices_); }
  Tensor counts() const { return integer_tensor({DType::I32, {like_.size(0)}}, counts_); }

 private:
  const Tensor& like_;
  DType held_;
  std::vector<Scalar> rows_;
  std::vector<int64_t> indices_;
  std::vector<int64_t> counts_;
};

const Tensor& rows_in(const Call& call, std::string_view name) {
  const Tensor& x = real_tensor(call, name);
  if (x.rank() != 3) throw bad_input("`{}` must have 3 axes, but is {}", name, to_string(x.type()));
  return x;
}

// An operand that says where in a row `width` numbers lie. The class may be absent, which is -1.
int64_t column_in(const Call& call, std::string_view name, int64_t width = 1) {
  const int64_t column = call.integer(name);
  if (column < (name == "id_index" ? -1 : 0) || column > call.tensor("x").size(2) - width)
    throw bad_input("`{}` is {}, but a row has {} numbers", name, column, call.tensor("x").size(2));
  return column;
}

// The intersection over the union, of boxes that are two opposite corners.
double overlap(const double* a, const double* b) {
  const auto shared = [&](int axis) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    return std::max(0.0, std::min(a_high, b_high) - std::max(a_low, b_low));
  };
  const auto area = [](const double* box) { return std::fabs((box[2] - box[0]) * (box[3] - box[1])); };
  const double both = shared(0) * shared(1);
  return both > 0 ? both / (area(a) + area(b) - both) : 0;
}

struct Suppression {
  int64_t score = 0;  // columns
  int64_t corners = 0;
  int64_t label = -1;
  double most_overlap = 0;
  double least_score = 0;  // that a box must exceed
  int64_t most_boxes = INT64_MAX;
  double sigma = 0;  // if positive, a smaller overlap lowers a score

  void sort(Boxes& boxes) const {
    std::ranges::stable_sort(boxes, std::greater(),
                             [&](const Box& box) { return std::isnan(box.row[score]) ? -HUGE_VAL : box.row[score]; });
  }

  // Marks the sorted boxes that are suppressed. With a sigma, those that are kept move to the front.
  void run(Boxes& boxes) const {
    int64_t kept = 0;
    for (auto box = boxes.begin(); box != boxes.end(); ++box) {
      const auto standing = [&](const Box& each) {
        return each.index >= 0 && each.row[score] > least_score ? each.row[score] : -HUGE_VAL;
      };
      if (sigma > 0) std::iter_swap(box, std::ranges::max_element(box, boxes.end(), {}, standing));
      if (standing(*box) == -HUGE_VAL || kept == most_boxes) box->index = -1;
      if (box->index < 0) continue;
      ++kept;
      for (auto other = box + 1; other != boxes.end(); ++other) {
        if (other->index < 0 || (label >= 0 && other->row[label] != box->row[label])) continue;
        const double shared = overlap(&box->row[corners], &other->row[corners]);
        if (shared >= most_overlap) other->index = -1;
        if (sigma > 0) other->row[score] *= real_function(ScalarOp::Exp, -0.5 / sigma * shared * shared, 0);
      }
    }
  }
};

bool is_suppressed(const Box& box) { return box.index < 0; }

Value valid_counts(const Call& call) {
  const Tensor& x = rows_in(call, "x");
  const int64_t score = column_in(call, "score_index");
  const int64_t label = column_in(call, "id_index");
  const double threshold = round_to(x.dtype(), call.real("score_threshold"));
  Listing listing(x);
  for (int64_t entry = 0; entry < x.size(0); ++entry) {
    Boxes boxes = boxes_of(x, entry);
    std::erase_if(boxes,
                  [&](const Box& box) { return !(box.row[score] > threshold && (label < 0 || box.row[label] >= 0)); });
    listing.add(std::move(boxes));
  }
  return Value::Tuple{listing.counts(), listing.rows(), listing.indices()};
}

Value suppress(const Call& call) {
  const Tensor& x = rows_in(call, "x");
  const double sigma = call.real("soft_nms_sigma");
  const Suppression suppression{
      .score = column_in(call, "score_index"),
      .corners = column_in(call, "coord_start", 4),
      .label = call.flag("force_suppress") ? -1 : column_in(call, "id_index"),
      .most_overlap = round_to(x.dtype(), call.real("iou_threshold")),
      .least_score = sigma > 0 ? round_to(x.dtype(), call.real("score_threshold")) : 0,
      .most_boxes = call.integer("max_output_size") > 0 ? call.integer("max_output_size") : INT64_MAX,
      .sigma = sigma};
  note_use(call.tensor("valid_count"), {Use::Kind::Index, static_cast<double>(x.size(1) + 1)});
  const Shape counts = call.integers("valid_count", x.size(0), 0);
  const bool gives_indices = call.flag("return_indices");
  const Shape names = gives_indices ? call.integers("indices", x.size(0) * x.size(1), 0) : Shape();
  Listing listing(x);
  for (int64_t entry = 0; entry < x.size(0); ++entry) {
    if (counts[entry] < 0 || counts[entry] > x.size(1))
      throw fault("{} of {} boxes cannot be valid", counts[entry], x.size(1)).caused_by_data();
    Boxes boxes = boxes_of(x, entry);
    boxes.resize(counts[entry]);
    suppression.sort(boxes);
    if (call.integer("top_k") > 0) boxes.resize(std::min(counts[entry], call.integer("top_k")));
    suppression.run(boxes);
    if (gives_indices || call.flag("invalid_to_bottom")) std::erase_if(boxes, is_suppressed);
    for (Box& box : boxes) {
      if (is_suppressed(box)) box.row.clear();
      if (gives_indices) box.index = names[entry * x.size(1) + box.index];
    }
    listing.add(std::move(boxes));
  }
  if (!gives_indices) return listing.rows();
  Value::Tuple results = {listing.indices(), with_axis(listing.counts(), 1)};
  if (sigma > 0) results.insert(results.begin(), listing.rows());
  return results;
}

Value suppress_by_class(const Call& call) {
  const Tensor& scores = rows_in(call, "scores");
  const Tensor& corners = shaped_tensor(call, "boxes", {scores.size(0), scores.size(2), 4});
  const bool is_onnx = choice_of(call, "output_format", {"onnx", "tensorflow"}) == 0;
  const double most_overlap = call.real("iou_threshold");
  const Suppression suppression{.score = 4,
                                .most_overlap = most_overlap,
                                .least_score = std::max(call.real("score_threshold"), -1.0),
                                .most_boxes = most_overlap > 0 ? std::max<int64_t>(call.integer("most_boxes"), 0) : 0};
  const int64_t slots = scores.size(1) * scores.size(2);
  std::vector<int64_t> indices;
  std::vector<int64_t> counts;
  for (int64_t entry = 0; entry < scores.size(0); ++entry) {
    const Boxes by_class = boxes_of(scores, entry);
    counts.push_back(0);
    for (const Box& label : by_class) {
      Boxes boxes = boxes_of(corners, entry);
      for (Box& box : boxes) box.row.push_back(label.row[box.index]);
      suppression.sort(boxes);
      suppression.run(boxes);
      std::erase_if(boxes, is_suppressed);
      for (const Box& box : boxes) indices.insert(indices.end(), {entry, label.index, box.index});
      counts.back() += std::ssize(boxes);
    }
    if (!is_onnx) indices.resize(3 * slots * (entry + 1));
  }
  if (is_onnx) {
    // The declared type has room for every box. TVM's lowering cuts off the rows of zeros after the last.
    const int64_t total = std::ssize(indices) / 3;
    indices.resize(3 * scores.count());
    return Value::Tuple{integer_tensor({DType::I64, {scores.count(), 3}}, indices),
                        integer_tensor({DType::I64, {1}}, {total})};
  }
  const Tensor places = integer_tensor({DType::I64, {scores.size(0), slots, 3}}, indices);
  const Tensor kept = integer_tensor({DType::I64, {scores.size(0)}}, counts);
  const Term picked = call.term(delegated(call, "gather_nd", {{"x", scores}, {"indices", places}}));
  const Term is_kept = less(Term::position({slots}, 0, call.precision()), call.term(with_axis(kept, 1)));
  return Value::Tuple{places.sliced(2, 1, 2), select(is_kept, picked, picked.like(0)).tensor(), kept};
}

}  // namespace

std::vector<Op> relax_suppression_ops() {
  return {
      {{"relax vision.get_valid_counts(data:x, score_threshold=0, id_index=0, score_index=1)"},
       "How many boxes have a class and a high enough score, those boxes first, and their indices",
       valid_counts},
      {{"relax vision.non_max_suppression(data:x, valid_count, indices, max_output_size=-1, iou_threshold=0.5, "
        "force_suppress=false, top_k=-1, coord_start=2, score_index=1, id_index=0, return_indices=true, "
        "invalid_to_bottom=false, soft_nms_sigma=0.0, score_threshold=0.0)"},
       "The best boxes that no better one of their class overlaps too much, or their indices and count",
       suppress},
      {{"relax vision.all_class_non_max_suppression(boxes, scores, max_output_boxes_per_class:most_boxes, "
        "iou_threshold, "
        "score_threshold, output_format='onnx')"},
       "Likewise for each class by itself, as in ONNX or TensorFlow",
       suppress_by_class},
  };
}

}  // namespace assay
