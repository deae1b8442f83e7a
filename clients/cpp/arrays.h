// Matrices as epcc.v1.Array messages.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#include "epcc/v1/planner.pb.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Floats are copied to the wire as they lie in memory.");

namespace epcc {

using Vector = std::vector<float>;
using Rows = std::vector<Vector>;

inline bool IsFinite(const Vector& values) {
  return std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); });
}

inline v1::Array Pack(const Rows& rows) {
  v1::Array array;
  array.set_dtype(v1::D_TYPE_FLOAT32);
  array.add_shape(rows.size());
  array.add_shape(rows.front().size());
  for (const Vector& row : rows) {
    array.mutable_data()->append(reinterpret_cast<const char*>(row.data()), row.size() * sizeof(float));
  }
  return array;
}

inline Rows Unpack(const v1::Array& array, size_t height, size_t width) {
  const size_t row_bytes = width * sizeof(float);
  if (array.dtype() != v1::D_TYPE_FLOAT32 || array.shape_size() != 2 || array.shape(0) != height ||
      array.shape(1) != width || array.data().size() != height * row_bytes) {
    throw std::runtime_error("The server's array is not float32 of shape (" + std::to_string(height) + ", " +
                             std::to_string(width) + ").");
  }
  Rows rows(height, Vector(width));
  for (size_t row = 0; row < height; ++row) {
    std::memcpy(rows[row].data(), array.data().data() + row * row_bytes, row_bytes);
    if (!IsFinite(rows[row])) throw std::runtime_error("The server's array is not finite.");
  }
  return rows;
}

}  // namespace epcc
