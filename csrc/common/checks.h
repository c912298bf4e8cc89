// Argument checks that need no tensor's values, so that both back ends share them.
#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

#include "common/tensor.h"

namespace pcdet3d {

// Points and slots are numbered in 32 bits within a cloud; the largest number marks an empty slot.
constexpr int64_t kMaxPerCloud = INT32_MAX - 1;

// Python sees std::invalid_argument as ValueError and std::out_of_range as IndexError.
template <class Error = std::invalid_argument, class... Parts>
void require(bool condition, const Parts&... message) {
  if (condition) [[likely]]
    return;
  std::ostringstream text;
  (text << ... << message);
  throw Error(text.str());
}

// One dimension of an expected shape: a size, or a letter for any size.
struct Extent {
  Extent(int64_t size) : size(size) {}
  Extent(const char* letter) : letter(letter) {}
  int64_t size = 0;
  const char* letter = nullptr;
};

inline void check_shape(const Tensor& tensor, const char* name,
                        std::initializer_list<Extent> expected) {
  const auto sizes = tensor.sizes();
  const auto fits = [](int64_t size, Extent extent) {
    return extent.letter || extent.size == size;
  };
  if (std::equal(sizes.begin(), sizes.end(), expected.begin(), expected.end(), fits)) return;
  std::string wanted, actual;
  for (const Extent& extent : expected) {
    wanted += wanted.empty() ? "" : ", ";
    wanted += extent.letter ? extent.letter : std::to_string(extent.size);
  }
  for (const int64_t size : sizes) actual += (actual.empty() ? "" : ", ") + std::to_string(size);
  require(false, name, " must have shape (", wanted, "), but has shape (", actual, ")");
}

inline void check_floating(const Tensor& tensor, const char* name) {
  const ScalarType dtype = tensor.scalar_type();
  require(dtype == ScalarType::Float || dtype == ScalarType::Double || dtype == ScalarType::Half ||
              dtype == ScalarType::BFloat16,
          name, " must be float16, bfloat16, float32 or float64, but is ", toString(dtype));
}

inline void check_count(int64_t count, const char* what) {
  require(count >= 0 && count <= kMaxPerCloud, "a cloud can have 0 to ", kMaxPerCloud, " ", what,
          ", but this one has ", count);
}

// Checks the tensors of one call, and returns each in the form that kernels read. An empty
// `shape` accepts any.
class Arguments {
 public:
  // All tensors must lie on the device of `first`.
  explicit Arguments(const Tensor& first)
      : is_cpu_(first.is_cpu()), device_index_(first.get_device_index()) {}

  // Contiguous, converted to `dtype` if one is given.
  Tensor floating(const Tensor& tensor, const char* name, std::initializer_list<Extent> shape,
                  std::optional<ScalarType> dtype = std::nullopt) const {
    check_floating(tensor, name);
    return placed(tensor, name, shape, dtype.value_or(tensor.scalar_type()));
  }

  // Contiguous, converted to `dtype`.
  Tensor integer(const Tensor& tensor, const char* name, std::initializer_list<Extent> shape,
                 ScalarType dtype = ScalarType::Long) const {
    const ScalarType given = tensor.scalar_type();
    require(given == dtype || given == ScalarType::Long || given == ScalarType::Int, name,
            " must be int64 or int32, but is ", toString(given));
    return placed(tensor, name, shape, dtype);
  }

  // The points (B, N, 3) of a search that runs in `dtype`.
  Tensor points(const Tensor& tensor, const char* name, Extent batch, ScalarType dtype) const {
    if (tensor.dim() == 3) check_count(tensor.size(1), name);
    return floating(tensor, name, {batch, "N", 3}, dtype);
  }

  OptionalTensor lengths(const OptionalTensor& tensor, const char* name, int64_t batch) const {
    return tensor ? OptionalTensor(integer(*tensor, name, {batch})) : std::nullopt;
  }

 private:
  Tensor placed(const Tensor& tensor, const char* name, std::initializer_list<Extent> shape,
                ScalarType dtype) const {
    if (shape.size() > 0) check_shape(tensor, name, shape);
    require(tensor.is_cpu() == is_cpu_ && (is_cpu_ || tensor.get_device_index() == device_index_),
            name, " must be on the same device as the other tensors");
    return dense(tensor, dtype);
  }

  bool is_cpu_;
  int32_t device_index_;
};

}  // namespace pcdet3d
