#include "metrics/detection/run_lengths.hpp"

#include <cmath>

#include "base/error.hpp"

namespace ddpeval {
namespace {

constexpr unsigned group_bits = 5;
constexpr unsigned more_follows = 1U << group_bits;
constexpr std::string_view size_advice = "; check that the mask was encoded at the size of this image";
constexpr std::string_view not_cocos = "; pass the string \"counts\" of a COCO record as it is";

[[noreturn]] void refuse_run(double length, ImageSize size) {
    if (!(length >= 0) || length != std::floor(length)) {
        bad_input("its run-length code has a run of ", length, " pixels; the code is damaged");
    }
    bad_input("its run-length code overruns the image's ", size.height, " x ", size.width, " pixels", size_advice);
}

/// The first `count` bounds are where each run ends, outside the mask or in it.
void finish(std::size_t count, ImageSize size, Mask &mask) {
    if (const std::uint32_t covered = count != 0 ? mask.bounds[count - 1] : 0; covered != size.pixels()) {
        bad_input("its run-length code covers ", covered, " pixels, but the image has ", size.height, " x ", size.width,
                  " = ", size.pixels(), size_advice);
    }
    mask.bounds.resize(count / 2 * 2);
}

unsigned group_of(char letter) { return static_cast<unsigned char>(letter) - unsigned{'0'}; }

/// Bits whose highest is the sign.
std::int64_t with_sign(std::uint64_t bits, unsigned width) {
    return static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width);
}

struct Number {
    std::int64_t value;
    const char *next;
};

Number read_long_number(const char *at, const char *end) {
    constexpr unsigned most_bits = 7 * group_bits; // Enough for the difference of two lengths.
    std::uint64_t bits = 0;
    for (unsigned width = 0; at != end && width < most_bits; width += group_bits, ++at) {
        const unsigned group = group_of(*at);
        if (group >= 2 * more_follows) {
            bad_input("its run-length code has the character ", in_quotes({at, 1}), ", which COCO's codes never have",
                      not_cocos);
        }
        bits |= std::uint64_t{group % more_follows} << width;
        if (group < more_follows) {
            return {with_sign(bits, width + group_bits), at + 1};
        }
    }
    bad_input("its run-length code ", at == end ? "ends within a number" : "has a number too long for any image",
              not_cocos);
}

} // namespace

void read_counts(std::span<const double> counts, ImageSize size, Mask &mask) {
    mask.bounds.resize(counts.size());
    std::uint32_t covered = 0;
    for (std::size_t i = 0; i < counts.size(); ++i) {
        if (!(counts[i] >= 0 && counts[i] <= size.pixels() - covered && counts[i] == std::floor(counts[i]))) {
            refuse_run(counts[i], size);
        }
        mask.bounds[i] = covered += static_cast<std::uint32_t>(counts[i]);
    }
    finish(counts.size(), size, mask);
}

void read_compressed_counts(std::string_view code, ImageSize size, Mask &mask) {
    mask.bounds.resize(code.size());
    std::uint32_t *bound = mask.bounds.data();
    const char *at = code.data();
    const char *const end = at + code.size();
    const std::uint64_t pixels = size.pixels();
    std::uint64_t covered = 0;
    const auto read_run = [&](std::int64_t base) {
        const unsigned group = group_of(*at);
        // Neighbouring columns are alike, so most numbers have one character.
        const Number number =
            group < more_follows ? Number{with_sign(group, group_bits), at + 1} : read_long_number(at, end);
        const std::int64_t length = base + number.value;
        if (static_cast<std::uint64_t>(length) > pixels - covered) {
            refuse_run(static_cast<double>(length), size);
        }
        at = number.next;
        covered += length;
        *bound++ = static_cast<std::uint32_t>(covered);
        return length;
    };
    if (at != end) {
        read_run(0);
    }
    for (std::int64_t inside = 0, outside = 0; at != end;) {
        inside = read_run(inside);
        if (at != end) {
            outside = read_run(outside);
        }
    }
    finish(bound - mask.bounds.data(), size, mask);
}

} // namespace ddpeval
