#include "tensor/dtype.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.hpp"

namespace ddpeval {
namespace {

struct Description {
    std::string_view name;
    std::uint8_t code;
    std::uint8_t bits;
};

constexpr std::array<Description, 13> descriptions{{
    {"bool", DDPEVAL_BOOL, 8},
    {"int8", DDPEVAL_INT, 8},
    {"int16", DDPEVAL_INT, 16},
    {"int32", DDPEVAL_INT, 32},
    {"int64", DDPEVAL_INT, 64},
    {"uint8", DDPEVAL_UINT, 8},
    {"uint16", DDPEVAL_UINT, 16},
    {"uint32", DDPEVAL_UINT, 32},
    {"uint64", DDPEVAL_UINT, 64},
    {"float16", DDPEVAL_FLOAT, 16},
    {"bfloat16", DDPEVAL_BFLOAT, 16},
    {"float32", DDPEVAL_FLOAT, 32},
    {"float64", DDPEVAL_FLOAT, 64},
}};

const Description &description_of(DType dtype) { return descriptions[static_cast<std::size_t>(dtype)]; }

/// The nearest 16-bit float that has `fraction_bits` bits after the point, rounded once, ties to even.
std::uint16_t nearest_half(double value, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int infinity = (2 * bias + 1) << fraction_bits;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) {
        return static_cast<std::uint16_t>(std::isnan(value) ? infinity | 1 << (fraction_bits - 1) : sign | infinity);
    }
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    const auto units = static_cast<int>(std::nearbyint(std::ldexp(std::fabs(value), fraction_bits - exponent)));
    return static_cast<std::uint16_t>(sign | std::min(((exponent + bias - 1) << fraction_bits) + units, infinity));
}

} // namespace

std::size_t size_of(DType dtype) { return description_of(dtype).bits / 8U; }
std::string_view name_of(DType dtype) { return description_of(dtype).name; }
ddpeval_dtype to_abi(DType dtype) {
    return {.code = description_of(dtype).code, .bits = description_of(dtype).bits, .lanes = 1};
}

DType from_abi(ddpeval_dtype dtype, std::string_view what) {
    for (std::size_t i = 0; i < descriptions.size(); ++i) {
        if (descriptions[i].code == dtype.code && descriptions[i].bits == dtype.bits && dtype.lanes <= 1) {
            return static_cast<DType>(i);
        }
    }
    if (dtype.code == DDPEVAL_TEXT) {
        bad_input(printable(what), " is text, which only a batch's inputs may be, as 8 bits; pass numbers, such as ",
                  "its bytes as uint8");
    }
    bad_input(printable(what), " has a type that is not supported (code ", dtype.code, ", ", dtype.bits, " bits, ",
              dtype.lanes,
              " lanes); convert its values to bool, an integer type, float16, bfloat16, float32 or float64");
}

Float16 Float16::nearest(double value) { return {nearest_half(value, 10)}; }
BFloat16 BFloat16::nearest(double value) { return {nearest_half(value, 7)}; }

bool store(double value, DType dtype, std::byte *address) {
    return visit(dtype, [&]<class T>(T element) {
        if constexpr (std::is_same_v<T, Bool>) {
            if (value != 0 && value != 1) {
                return false;
            }
            element.bits = value != 0 ? 1 : 0;
        } else if constexpr (std::is_integral_v<T>) {
            const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
            if (value != std::trunc(value) || value < (std::is_signed_v<T> ? -end : 0) || value >= end) {
                return false;
            }
            element = static_cast<T>(value);
        } else if constexpr (std::is_floating_point_v<T>) {
            element = static_cast<T>(value);
        } else {
            element = T::nearest(value);
        }
        std::memcpy(address, &element, sizeof element);
        return true;
    });
}

} // namespace ddpeval
