#include <vector>

#include "common/cpu/parallel.h"
#include "nms/nms.h"

namespace pcdet3d {
namespace {

template <class T>
void suppress(const CenteredBox<T>* boxes, const int64_t* labels, int64_t num_boxes, T threshold,
              bool* keep) {
  std::vector<int64_t> kept;
  for (int64_t box = 0; box < num_boxes; ++box) {
    const auto suppresses = [&](int64_t better) {
      return (!labels || labels[better] == labels[box]) &&
             boxes[better].iou(boxes[box]) > threshold;
    };
    keep[box] = boxes[box].is_finite() && std::none_of(kept.begin(), kept.end(), suppresses);
    if (keep[box]) kept.push_back(box);
  }
}

}  // namespace

void nms_kernel(const Tensor& boxes, const OptionalTensor& labels, double iou_threshold,
                const Tensor& keep) {
  const int64_t num_boxes = boxes.size(1);
  const int64_t* all_labels = input<int64_t>(labels);
  bool* all_keep = output<bool>(keep);
  dispatch_real(boxes, [&]<class T>() {
    const auto* all_boxes = input<CenteredBox<T>>(boxes);
    parallel_tasks(boxes.size(0), [&](int64_t scene) {
      const int64_t first = scene * num_boxes;
      suppress<T>(all_boxes + first, all_labels ? all_labels + first : nullptr, num_boxes,
                  iou_threshold, all_keep + first);
    });
  });
}

}  // namespace pcdet3d
