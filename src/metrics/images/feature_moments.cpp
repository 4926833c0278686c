#include "metrics/images/feature_moments.hpp"

#include <algorithm>
#include <cmath>

#include "base/threads.hpp"
#include "kernels/products.hpp"

namespace ddpeval {
namespace {

constexpr int moment_digit_bits = 32;
/// A row's whole numbers count units of 2^(scale - this). It is a whole number of places, and has the products of rows
/// whose largest values are from 2^-9 to 2^7 share their three.
constexpr int unit_bias = 160;
constexpr int scale_bias = unit_bias - product_factor_bits;
constexpr int places = 2 * MomentFields::elements / moment_digit_bits + 3;

std::size_t pairs_of(std::size_t features) { return features * (features + 1) / 2; }

/// Sums of digits wrap only in a forged state.
void add_digits(std::span<std::uint64_t> to, const std::uint64_t *from) {
    std::transform(to.begin(), to.end(), from, to.begin(), std::plus());
}

/// The list with one term for each of its `count` sums.
std::span<std::uint64_t> compacted(Rows &list, std::size_t count) {
    if (list.bytes() == 0) {
        std::fill_n(list.extend<std::uint64_t>(count), count, 0);
    }
    if (const std::span<std::uint64_t> all = list.as<std::uint64_t>(); all.size() > count) {
        Rows joined;
        joined.append<std::uint64_t>(all.first(count));
        for (std::size_t first = count; first < all.size(); first += count) {
            add_digits(joined.as<std::uint64_t>(), &all[first]);
        }
        list = std::move(joined);
    }
    return list.as<std::uint64_t>();
}

/// Adds each term times 2^shift to its sum.
void add_shifted(State &state, RowsField field, std::span<const std::int64_t> terms, std::size_t shift) {
    const std::size_t place = shift / moment_digit_bits;
    const std::size_t bits = shift % moment_digit_bits;
    // A list may move when another is added, but its elements stay.
    std::uint64_t *const low = compacted(state.list(field, place), terms.size()).data();
    std::uint64_t *const middle = compacted(state.list(field, place + 1), terms.size()).data();
    std::uint64_t *const high = compacted(state.list(field, place + 2), terms.size()).data();
    for (std::size_t at = 0; at < terms.size(); ++at) {
        const std::int64_t upper = terms[at] >> (moment_digit_bits - bits);
        low[at] += static_cast<std::uint32_t>(static_cast<std::uint64_t>(terms[at]) << bits);
        middle[at] += static_cast<std::uint32_t>(upper);
        high[at] += upper >> moment_digit_bits;
    }
}

void multiply_waiting(const MomentFields &fields, State &state, std::size_t scale, std::size_t features,
                      const std::function<void()> &report_progress) {
    const Rows taken = std::exchange(state.list(fields.waiting, scale), {});
    for (std::span<const std::int32_t> rest = taken.as<std::int32_t>(); !rest.empty();) {
        const std::span<const std::int32_t> some = rest.first(std::min(rest.size(), most_product_rows * features));
        rest = rest.subspan(some.size());
        Array<std::int64_t> sums(features, 0);
        for (std::size_t first = 0; first < some.size(); first += features) {
            std::transform(sums.begin(), sums.end(), &some[first], sums.begin(), std::plus());
        }
        add_shifted(state, fields.sums, sums, scale);
        add_shifted(state, fields.products, sum_products(some, features, report_progress), 2 * scale);
    }
}

void sum_over_ranks(State &state, RowsField field, std::size_t count, Exchange &exchange) {
    State used;
    for (const std::size_t place : state.elements(field)) {
        used.count(place) = 1;
    }
    exchange.sum(used);
    used.counts.for_each([&](std::size_t place, std::int64_t /*ranks*/) {
        Rows &list = state.list(field, place);
        compacted(list, count);
        if (exchange.size() > 1) {
            const Buffer all = exchange.allreduce(Buffer(list.take()), [](const Buffer &lower, const Buffer &higher) {
                Array<std::uint64_t> sum(lower.size() / sizeof(std::uint64_t));
                for (std::size_t at = 0; at < sum.size(); ++at) {
                    sum[at] = load<std::uint64_t>(lower.data() + at * sizeof sum[at]) +
                              load<std::uint64_t>(higher.data() + at * sizeof sum[at]);
                }
                return Buffer(std::move(sum));
            });
            list.append<std::byte>(all.bytes());
        }
    });
}

/// The settled sums of one field.
class Digits {
  public:
    Digits(const State &state, RowsField field, int bias) {
        for (const std::size_t place : state.elements(field)) {
            places_.push_back({static_cast<int>(place) - bias / moment_digit_bits,
                               state.list(field, place).as<std::int64_t>().data()});
        }
    }

    void read(std::size_t at, Exact &sum) const {
        sum.clear();
        for (const Place &place : places_) {
            sum.add_digit(place.digits[at], place.number);
        }
    }

  private:
    struct Place {
        int number;
        const std::int64_t *digits;
    };
    Array<Place> places_;
};

/// A number to about 100 bits.
struct TwoDoubles {
    double high;
    double low;
};

} // namespace

std::optional<std::int32_t> scale_of(const Extremes &row) {
    constexpr int least_exponent = -125;
    constexpr int greatest_exponent = 128;
    int exponent = 0;
    std::frexp(std::max(-row.least, row.greatest), &exponent);
    return exponent <= greatest_exponent ? std::optional(std::max(exponent, least_exponent) + scale_bias)
                                         : std::nullopt;
}

void round_row(const std::byte *values, std::size_t count, bool wide, std::int32_t scale, std::int32_t *to) {
    scale_to_integers(values, count, wide, std::ldexp(1.0, unit_bias - scale), to);
}

void MomentFields::add_row(State &state, std::span<const std::int32_t> row, std::int32_t scale) const {
    state.list(waiting, scale).append(row);
    constexpr std::int64_t rows_between_looks = 16;
    if (++state.count(rows) % rows_between_looks != 0) {
        return;
    }
    // Rows wait until they take about the memory that their products do.
    const std::size_t features = row.size();
    std::size_t bytes = 0;
    std::pair<std::size_t, std::size_t> longest;
    for (const std::size_t other : state.elements(waiting)) {
        bytes += state.list(waiting, other).bytes();
        longest = std::max(longest, {state.list(waiting, other).bytes(), other});
    }
    if (bytes >= 4 * features * row.size_bytes()) {
        multiply_waiting(*this, state, longest.second, features, {});
    }
}

void MomentFields::settle(State &state, std::size_t features, Exchange &exchange) const {
    for (const std::size_t scale : state.elements(waiting)) {
        multiply_waiting(*this, state, scale, features, [&] { exchange.report_progress(); });
    }
    sum_over_ranks(state, sums, features, exchange);
    sum_over_ranks(state, products, pairs_of(features), exchange);
}

Gaussian MomentFields::gaussian(const State &state, std::size_t features) const {
    const Exact count(state.count(rows));
    const double divisor = count.value() - 1;
    const Digits first_moments(state, sums, unit_bias);
    const Digits second_moments(state, products, 2 * unit_bias);
    Gaussian fitted{std::vector<double>(features), Array<double>(features * features)};
    Array<TwoDoubles> totals(features);
    Array<TwoDoubles> means(features);
    Exact total;
    for (std::size_t i = 0; i < features; ++i) {
        first_moments.read(i, total);
        fitted.mean[i] = ratio(total, count);
        totals[i] = {total.value(), (total - Exact(total.value())).value()};
        means[i] = {fitted.mean[i], ratio(total - count * Exact(fitted.mean[i]), count)};
    }
    Split(features, 100 * pairs_of(features)).run([&](const LoopPart &part) {
        Exact centred;
        for (std::size_t i = part.begin; i < part.end; ++i) {
            for (std::size_t j = 0; j <= i; ++j) {
                second_moments.read(pairs_of(i) + j, centred);
                centred.add_product(-totals[i].high, means[j].high);
                const double rest = totals[i].high * means[j].low + totals[i].low * means[j].high;
                fitted.covariance[i * features + j] = (centred.value() - rest) / divisor;
            }
        }
    });
    for (std::size_t i = 0; i < features; ++i) {
        for (std::size_t j = i + 1; j < features; ++j) {
            fitted.covariance[i * features + j] = fitted.covariance[j * features + i];
        }
    }
    return fitted;
}

bool MomentFields::are_valid(const State &state, std::size_t features) const {
    const auto has_whole = [&](RowsField field, std::size_t bytes, std::size_t end) {
        return std::ranges::all_of(state.elements(field), [&](std::size_t element) {
            return element < end && bytes != 0 && state.list(field, element).bytes() % bytes == 0;
        });
    };
    constexpr std::int32_t largest = 1 << product_factor_bits;
    return has_whole(waiting, features * sizeof(std::int32_t), elements) &&
           has_whole(sums, features * sizeof(std::int64_t), places) &&
           has_whole(products, pairs_of(features) * sizeof(std::int64_t), places) &&
           state.all_rows<std::int32_t>(waiting, [](std::int32_t one) { return one >= -largest && one <= largest; });
}

} // namespace ddpeval
