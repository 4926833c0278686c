// COCO draws a polygon's outline on a grid five times finer than the pixels. Wherever the outline steps across the
// centre line of a column of pixels, the column switches between outside and inside. Here those crossings are computed
// one by one, with the roundings that drawing would have, and the outline is never drawn.
#include "metrics/detection/polygons.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "kernels/sort.hpp"

namespace ddpeval {
namespace {

constexpr std::int64_t fineness = 5;
/// The first point of the grid that lies past the centre of a pixel, counted from the pixel's start.
constexpr std::int64_t past_centre = 3;
constexpr double farthest = 1e6;
constexpr std::size_t most_crossings = std::size_t{1} << 24U;

struct Vertex {
    std::int64_t x;
    std::int64_t y;
};

/// To the nearest for a positive value. A negative one is cut off towards zero after the half is added.
// NOLINTNEXTLINE(bugprone-incorrect-roundings): it must be the rounding that COCO has.
std::int64_t rounded(double value) { return static_cast<std::int64_t>(value + 0.5); }

/// The first row or column, up to `count`, whose centre the grid's point has not passed.
std::int64_t first_ahead(std::int64_t point, std::int64_t count) {
    return std::clamp<std::int64_t>((point + fineness - past_centre) / fineness, 0, count);
}

/// An edge advances by one point of the grid at a time along its longer axis, always upwards.
class Edge {
  public:
    Edge(Vertex a, Vertex b) : steep_(std::abs(a.x - b.x) < std::abs(a.y - b.y)) {
        if (steep_ ? a.y > b.y : a.x > b.x) {
            std::swap(a, b);
        }
        start_ = a;
        const auto across = static_cast<double>(b.x - a.x);
        const auto down = static_cast<double>(b.y - a.y);
        slope_ = steep_ ? across / down : down / across;
    }

    /// The lesser y of the two points between which it steps from x - 1 to x, or back.
    [[nodiscard]] std::int64_t y_at(std::int64_t x) const {
        if (!steep_) {
            const std::int64_t step = x - start_.x;
            return after(start_.y, slope_ < 0 ? step : step - 1);
        }
        const auto has_crossed = [&](std::int64_t step) { return (after(start_.x, step) >= x) == (slope_ > 0); };
        auto step = static_cast<std::int64_t>((static_cast<double>(x - start_.x) - 0.5) / slope_);
        while (has_crossed(step)) {
            --step;
        }
        while (!has_crossed(step + 1)) {
            ++step;
        }
        return start_.y + step;
    }

  private:
    [[nodiscard]] std::int64_t after(std::int64_t from, std::int64_t steps) const {
        return rounded(static_cast<double>(from) + slope_ * static_cast<double>(steps));
    }

    bool steep_;
    Vertex start_{};
    double slope_ = 0;
};

void check(std::span<const double> coordinates) {
    if (coordinates.size() % 2 != 0 || coordinates.size() < 6) {
        bad_input("it has a polygon of ", counted(std::ssize(coordinates), "number"),
                  ", but a polygon is x and y in turn for at least 3 points",
                  coordinates.size() % 2 == 0 ? "; leave out one of fewer, which covers nothing" : "");
    }
    for (const double coordinate : coordinates) {
        if (!(std::fabs(coordinate) <= farthest)) {
            bad_input("it has a polygon with the coordinate ", coordinate, ", but those are pixels, within a million ",
                      "of the origin");
        }
    }
}

} // namespace

void fill_polygon(std::span<const double> coordinates, ImageSize size, Mask &mask) {
    check(coordinates);
    const auto point = [&](std::size_t at) {
        return Vertex{rounded(fineness * coordinates[at]), rounded(fineness * coordinates[at + 1])};
    };
    const std::size_t before = mask.bounds.size();
    Vertex from = point(coordinates.size() - 2);
    for (std::size_t at = 0; at < coordinates.size(); at += 2) {
        const Vertex to = point(at);
        const std::int64_t first = first_ahead(std::min(from.x, to.x), size.width);
        const std::int64_t end = first_ahead(std::max(from.x, to.x), size.width);
        if (mask.bounds.size() + (end - first) > most_crossings) {
            fail(DDPEVAL_LIMIT_EXCEEDED, "its polygons cross the image's columns more than ", most_crossings,
                 " times; simplify them, or pass a run-length code");
        }
        if (first != end) {
            const Edge edge(from, to);
            std::uint32_t *bound = mask.bounds.extend(end - first);
            for (std::int64_t column = first; column < end; ++column) {
                const std::int64_t row = first_ahead(edge.y_at(fineness * column + past_centre), size.height);
                *bound++ = static_cast<std::uint32_t>(column * size.height + row);
            }
        }
        from = to;
    }
    // A closed outline crosses each column an even number of times.
    sort_keys(std::span(mask.bounds).subspan(before));
}

} // namespace ddpeval
