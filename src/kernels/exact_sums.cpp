#include "kernels/exact_sums.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/exact_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/exact-inl.hpp"

// Adding a term to a number far above it rounds the term to that number's last place. The sum of such rounded terms is
// exact in any order, and so is what the rounding left, which goes to a sum some 40 bits further down.
HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

constexpr int block_bits = 10;
static_assert(float_block == 1 << block_bits);

/// Loops take four vectors a turn, so that one addition need not wait for the last.
constexpr std::size_t width = lanes<double>;
constexpr std::size_t stride = 4 * width;

template <class F> struct Room {
    HWY_ALIGN F values[float_block];
};

constexpr std::size_t whole_strides(std::size_t count) { return (count + stride - 1) / stride * stride; }

/// The values if they make whole strides, and else a copy that is filled up with zeros.
template <class F> HWY_INLINE const F *padded(const void *values, std::size_t count, Room<F> &room) {
    if (count % stride == 0) {
        return static_cast<const F *>(values);
    }
    std::fill_n(room.values + whole_strides(count) - stride, stride, F{0});
    std::memcpy(room.values, values, count * sizeof(F));
    return room.values;
}

/// A sum, and what everything that is added to it is multiplied by.
struct RunningTotal {
    void add(double part) const { factor == 1 ? sum->add(part) : sum->add_product(part, factor); }

    Exact *sum;
    double factor;
};

/// Four vectors of partial sums, each of a quarter of a block's terms.
struct Lanes {
    explicit Lanes(double origin) : start(hn::Set(Tag(), origin)), a(start), b(start), c(start), d(start) {}

    [[nodiscard]] HWY_INLINE double total() const {
        const Doubles low = hn::Add(hn::Sub(a, start), hn::Sub(b, start));
        return hn::GetLane(hn::SumOfLanes(Tag(), hn::Add(low, hn::Add(hn::Sub(c, start), hn::Sub(d, start)))));
    }

    Doubles start, a, b, c, d;
};

/// Where Lanes start for terms of up to 2^high. They keep its exponent, and leave at most 2^(high - level_bits) of
/// each.
constexpr int level_bits = 53 - block_bits;
HWY_INLINE double origin_for(int high) { return 1.5 * power_of_two(high + block_bits); }

/// Calls `step(at, sum, next)` for each vector, with its sums of two levels.
template <class Step> HWY_INLINE void for_each_vector(std::size_t count, Lanes &upper, Lanes &lower, const Step &step) {
    for (std::size_t at = 0; at < count; at += stride) {
        step(at, upper.a, lower.a);
        step(at + width, upper.b, lower.b);
        step(at + 2 * width, upper.c, lower.c);
        step(at + 3 * width, upper.d, lower.d);
    }
}

/// Adds what fits of a term, and returns the rest.
HWY_INLINE Doubles absorb(Doubles term, Doubles &sum) {
    const Doubles before = sum;
    sum = hn::Add(sum, term);
    return hn::Sub(term, hn::Sub(sum, before));
}

HWY_INLINE double largest(const double *terms, std::size_t count) {
    Lanes most(0);
    for_each_vector(count, most, most, [&](std::size_t at, Doubles &lane, Doubles &) HWY_ATTR {
        lane = hn::Max(lane, hn::Abs(load_doubles(terms + at)));
    });
    return hn::GetLane(hn::MaxOfLanes(Tag(), hn::Max(hn::Max(most.a, most.b), hn::Max(most.c, most.d))));
}

/// Adds whole strides of any terms. False, with nothing added, if one is huge or not finite.
bool drain(const double *terms, std::size_t count, double most, RunningTotal total) {
    Room<double> rests;
    while (most < huge_term) {
        const int high = exponent_above(most);
        Lanes upper(origin_for(high));
        Lanes lower(origin_for(high - level_bits));
        Doubles left = hn::Zero(Tag());
        for_each_vector(count, upper, lower, [&](std::size_t at, Doubles &first, Doubles &second) HWY_ATTR {
            const Doubles rest = absorb(absorb(load_doubles(terms + at), first), second);
            hn::Store(rest, Tag(), rests.values + at);
            left = hn::Or(left, rest);
        });
        const double part = upper.total();
        if (std::isnan(part)) {
            break;
        }
        total.add(part);
        total.add(lower.total());
        if (is_zero(left)) {
            return true;
        }
        terms = rests.values;
        most = largest(terms, count);
    }
    return false;
}

/// Adds the terms, each times its factors. All are usual, or made from usual ones here.
void drain_products(const double *terms, std::span<const double *const> factors, std::size_t count,
                    RunningTotal total) {
    if (factors.empty()) {
        drain(terms, count, largest(terms, count), total);
        return;
    }
    Room<double> products;
    Room<double> errors;
    Doubles any_error = hn::Zero(Tag());
    const double *const factor = factors[0];
    std::size_t at = 0;
    do {
        const Doubles a = load_doubles(terms + at);
        const Doubles b = load_doubles(factor + at);
        const Doubles product = hn::Mul(a, b);
        const Doubles error = product_error(a, b, product);
        hn::Store(product, Tag(), products.values + at);
        hn::Store(error, Tag(), errors.values + at);
        any_error = hn::Or(any_error, error);
        at += width;
    } while (at < count);
    drain_products(products.values, factors.subspan(1), count, total);
    if (!is_zero(any_error)) {
        drain_products(errors.values, factors.subspan(1), count, total);
    }
}

/// Up to three factors for each term, in whole strides.
class Factors {
  public:
    explicit Factors(std::size_t count) : count_(count) {}

    /// `known` says that they are usual.
    void add(const double *values, bool known = false) {
        const bool repeated = size_ != 0 && values == factors_[size_ - 1];
        unchecked_[size_] = !known && !repeated;
        factors_[size_++] = values;
    }

    void add_to(Exact &sum, Weights weights) {
        Room<double> room;
        if (weights.each != nullptr) {
            add(padded(weights.each, count_, room));
        }
        const std::size_t count = whole_strides(count_);
        const RunningTotal total{&sum, weights.all};
        if (size_ == 1 && drain(factors_[0], count, largest(factors_[0], count), total)) {
            return;
        }
        bool usual = size_ > 1;
        for (std::size_t i = 0; usual && i < size_; ++i) {
            usual = !unchecked_[i] || are_usual(factors_[i], count);
        }
        if (usual) {
            drain_products(factors_[0], std::span(factors_).subspan(1, size_ - 1), count, total);
            return;
        }
        for (std::size_t at = 0; at < count_; ++at) {
            sum.add_product(factors_[0][at], size_ > 1 ? factors_[1][at] : 1,
                            size_ > 2 ? factors_[2][at] : weights.all);
        }
    }

  private:
    std::array<const double *, 3> factors_{};
    std::array<bool, 3> unchecked_{};
    std::size_t size_ = 0;
    std::size_t count_;
};

/// The block as doubles, in whole strides.
HWY_INLINE const double *widened(const Floats &values, Room<double> &room) {
    if (values.wide && reinterpret_cast<std::uintptr_t>(values.data) % alignof(double) == 0) {
        return padded(values.data, values.count, room);
    }
    std::fill_n(room.values + whole_strides(values.count) - stride, stride, 0.0);
    to_floats(values.data, values.wide ? DType::float64 : DType::float32, values.count, nullptr, true,
              reinterpret_cast<std::byte *>(room.values));
    return room.values;
}

// Terms of float32 mostly span so few bits that it is known beforehand how many levels they take. They then go from
// the caller's memory to the sums in one step. These two return false, with nothing added, for terms that span more.

/// `term(a, b)` gives terms within the range.
template <class Term>
HWY_INLINE bool add_on_one_level(const Floats &a, const Floats &b, int low, int high, RunningTotal total,
                                 const Term &term) {
    if (high - low > level_bits) {
        return false;
    }
    std::array<Room<float>, 2> rooms;
    const float *const x = padded(a.data, a.count, rooms[0]);
    const float *const y = &a == &b ? x : padded(b.data, b.count, rooms[1]);
    Lanes sums(0);
    for_each_vector(a.count, sums, sums, [&](std::size_t at, Doubles &sum, Doubles &) HWY_ATTR {
        sum = hn::Add(sum, term(load_doubles(x + at), load_doubles(y + at)));
    });
    total.add(sums.total());
    return true;
}

/// `factors(a, b)` turns them into two whose products are within the range, and are exact where there is no FMA.
template <class Term>
HWY_INLINE bool add_on_two_levels(const Floats &a, const Floats &b, int low, int high, RunningTotal total,
                                  const Term &factors) {
    if (high - low > 2 * level_bits) {
        return false;
    }
    std::array<Room<float>, 2> rooms;
    const float *const x = padded(a.data, a.count, rooms[0]);
    const float *const y = &a == &b ? x : padded(b.data, b.count, rooms[1]);
    Lanes upper(origin_for(high));
    Lanes lower(0);
    for_each_vector(a.count, upper, lower, [&](std::size_t at, Doubles &sum, Doubles &rest) HWY_ATTR {
        Doubles first = load_doubles(x + at);
        Doubles second = load_doubles(y + at);
        factors(first, second);
        const Doubles before = sum;
        sum = hn::MulAdd(first, second, sum);
        rest = hn::Add(rest, hn::MulAdd(first, second, hn::Sub(before, sum)));
    });
    total.add(upper.total());
    total.add(lower.total());
    return true;
}

HWY_INLINE bool is_narrow(const Floats &values) { return !values.wide && values.bits.finite(); }

template <class F>
std::int64_t write_errors(ErrorKind kind, const Floats &predictions, const Floats &targets, const double *weights,
                          double *HWY_RESTRICT errors) {
    const Tag d;
    std::array<Room<F>, 2> rooms;
    Room<double> weight_room;
    const F *const x = padded(predictions.data, targets.count, rooms[0]);
    const F *const y = padded(targets.data, targets.count, rooms[1]);
    weights = weights != nullptr ? padded(weights, targets.count, weight_room) : nullptr;
    const Doubles least = hn::Set(d, least_target);
    std::size_t small = 0;
    for (std::size_t at = 0, end = whole_strides(targets.count); at < end; at += width) {
        const Doubles target = load_doubles(y + at);
        Doubles error = hn::Abs(hn::Sub(load_doubles(x + at), target));
        if (weights != nullptr) { // An error that overflowed would make NaN.
            error = hn::IfThenZeroElse(hn::Eq(load_doubles(weights + at), hn::Zero(d)), error);
        }
        if (kind == ErrorKind::relative) {
            small += hn::CountTrue(d, hn::And(hn::Lt(hn::Abs(target), least), hn::Gt(error, hn::Zero(d))));
            error = hn::Div(error, hn::Max(hn::Abs(target), least));
        }
        hn::Store(error, d, errors + at);
    }
    return static_cast<std::int64_t>(small);
}

} // namespace

void doubles_block(Exact &total, std::span<const double *const> all, std::size_t count) {
    std::array<Room<double>, 3> rooms;
    Factors factors(count);
    for (std::size_t i = 0; i < all.size(); ++i) {
        factors.add(padded(all[i], count, rooms[i]));
    }
    factors.add_to(total, {});
}

void values_block(Exact &total, const Floats &values, Weights weights) {
    const auto itself = [](Doubles value, Doubles) HWY_ATTR { return value; };
    if (is_narrow(values) && weights.each == nullptr &&
        add_on_one_level(values, values, values.bits.low, values.bits.high, {&total, weights.all}, itself)) {
        return;
    }
    Room<double> room;
    Factors factors(values.count);
    factors.add(widened(values, room), is_narrow(values));
    factors.add_to(total, weights);
}

void products_block(Exact &total, const Floats &a, const Floats &b, Weights weights) {
    if (is_narrow(a) && is_narrow(b) && weights.each == nullptr &&
        add_on_two_levels(a, b, a.bits.low + b.bits.low, a.bits.high + b.bits.high, {&total, weights.all},
                          [](Doubles &, Doubles &) HWY_ATTR {})) {
        return;
    }
    std::array<Room<double>, 2> rooms;
    Factors factors(a.count);
    const double *const first = widened(a, rooms[0]);
    factors.add(first, is_narrow(a));
    factors.add(&a == &b ? first : widened(b, rooms[1]), is_narrow(b));
    factors.add_to(total, weights);
}

std::int64_t errors_block(Exact &total, ErrorKind kind, const Floats &predictions, const Floats &targets,
                          Weights weights) {
    if (!targets.wide && weights.each == nullptr) {
        const auto [low, high] = predictions.bits.with(targets.bits);
        const RunningTotal scaled{&total, weights.all};
        const auto distance = [](Doubles a, Doubles b) HWY_ATTR { return hn::Abs(hn::Sub(a, b)); };
        const auto difference_twice = [](Doubles &a, Doubles &b) HWY_ATTR { a = b = hn::Sub(a, b); };
        if ((kind == ErrorKind::absolute && add_on_one_level(predictions, targets, low, high + 1, scaled, distance)) ||
            (kind == ErrorKind::squared && HWY_NATIVE_FMA != 0 &&
             add_on_two_levels(predictions, targets, 2 * low, 2 * high + 2, scaled, difference_twice))) {
            return 0;
        }
    }
    Room<double> errors;
    const std::int64_t small = (targets.wide ? write_errors<double> : write_errors<float>)(kind, predictions, targets,
                                                                                           weights.each, errors.values);
    Factors factors(targets.count);
    factors.add(errors.values, !targets.wide && kind != ErrorKind::relative);
    if (kind == ErrorKind::squared) {
        factors.add(errors.values);
    }
    factors.add_to(total, weights);
    return small;
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {
namespace {

/// So many terms are added faster one by one.
constexpr std::size_t few = 4;

void add_term(Exact &total, double a, double b, double c) {
    c != 1 ? total.add_product(a, b, c) : b != 1 ? total.add_product(a, b) : total.add(a);
}

double weight_of(Weights weights, std::size_t at) { return weights.each != nullptr ? weights.each[at] : weights.all; }

} // namespace

HWY_EXPORT(doubles_block);
HWY_EXPORT(values_block);
HWY_EXPORT(products_block);
HWY_EXPORT(errors_block);

void add_exactly(Exact &total, std::span<const double> a, std::span<const double> b, std::span<const double> c) {
    if (b.empty()) {
        std::swap(b, c);
    }
    const std::size_t count = b.empty() ? 1 : c.empty() ? 2 : 3;
    std::size_t at = 0;
    for (; at + few < a.size(); at += float_block) {
        const std::array factors{&a[at], count > 1 ? &b[at] : nullptr, count > 2 ? &c[at] : nullptr};
        DDPEVAL_DISPATCH(doubles_block)(total, std::span(factors).first(count), std::min(float_block, a.size() - at));
    }
    for (; at < a.size(); ++at) {
        add_term(total, a[at], count > 1 ? b[at] : 1, count > 2 ? c[at] : 1);
    }
}

void add_values(Exact &total, const Floats &values, Weights weights) {
    if (values.count > few) {
        DDPEVAL_DISPATCH(values_block)(total, values, weights);
        return;
    }
    for (std::size_t at = 0; at < values.count; ++at) {
        add_term(total, values[at], weight_of(weights, at), 1);
    }
}

void add_products(Exact &total, const Floats &a, const Floats &b, Weights weights) {
    if (a.count > few) {
        DDPEVAL_DISPATCH(products_block)(total, a, b, weights);
        return;
    }
    for (std::size_t at = 0; at < a.count; ++at) {
        add_term(total, a[at], b[at], weight_of(weights, at));
    }
}

std::int64_t add_errors(Exact &total, ErrorKind kind, const Floats &predictions, const Floats &targets,
                        Weights weights) {
    if (targets.count > few || kind == ErrorKind::relative) {
        return DDPEVAL_DISPATCH(errors_block)(total, kind, predictions, targets, weights);
    }
    for (std::size_t at = 0; at < targets.count; ++at) {
        if (const double weight = weight_of(weights, at); weight != 0) {
            const double error = std::fabs(predictions[at] - targets[at]);
            add_term(total, error, kind == ErrorKind::squared ? error : 1, weight);
        }
    }
    return 0;
}

} // namespace ddpeval
#endif
