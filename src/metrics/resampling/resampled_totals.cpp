#include "metrics/resampling/resampled_totals.hpp"

#include "base/hash.hpp"

namespace ddpeval {
namespace {

constexpr std::size_t resample_block = Multiplicities::block;
constexpr std::int64_t digit_base = std::int64_t{1} << 32U;

} // namespace

std::uint64_t ResampledTotals::Place::hash() const {
    return hash_word(index << 14U ^ static_cast<std::uint64_t>(digit) << 2U ^ static_cast<std::uint64_t>(part));
}

ResampledTotals::ResampledTotals(const Buckets &buckets, const Multiplicities &multiplicities,
                                 const MemoryBudget &budget)
    : multiplicities_(&multiplicities) {
    budget.check(budget.limited() ? 2 * (buckets.bytes() - buckets.row_bytes()) : 0);
    for (const Bucket &bucket : buckets) {
        add_bucket(bucket);
    }
    budget.check(columns_.size() * resample_block * sizeof(double));
}

void ResampledTotals::add_bucket(const Bucket &bucket) {
    const auto add = [&](const Place &place, auto value) {
        if (value != 0) {
            columns_.at(place).terms.push_back({static_cast<double>(value), bucket.samples.number});
        }
    };
    bucket.state.counts.for_each([&](std::size_t index, std::int64_t count) {
        add({index, 0, Part::count}, count % digit_base);
        add({index, 1, Part::count}, count / digit_base);
    });
    bucket.state.sums.for_each([&](std::size_t index, const Exact &sum) {
        sum.for_each_digit([&](std::int64_t digit, int place) { add({index, place, Part::sum}, digit); });
        add({index, 0, Part::not_finite}, sum.special());
    });
    bucket.state.maxima.for_each([&](std::size_t index, Maximum most) { state_.raise(index, most.value); });
}

void ResampledTotals::compute_block(std::size_t first) {
    first_ = first;
    sums_.clear();
    for (const Column &column : columns_) {
        const std::span sums(sums_.extend(resample_block), resample_block);
        std::ranges::fill(sums, 0);
        if (column.key.part != Part::not_finite) {
            multiplicities_->add(column.terms, sums, first);
            continue;
        }
        for (const BucketTerm &term : column.terms) {
            for (std::size_t at = 0; at < resample_block; ++at) {
                sums[at] += multiplicities_->of(term.bucket)[first + at] != 0 ? term.value : 0;
            }
        }
    }
}

const State &ResampledTotals::of(std::size_t resample) {
    if (const std::size_t first = resample / resample_block * resample_block; first != first_) {
        compute_block(first);
    }
    state_.sums.clear();
    for (const Column &column : columns_) {
        if (column.key.part == Part::count) {
            state_.count(column.key.index) = 0;
        }
    }
    std::size_t at = resample % resample_block;
    for (const auto &[place, terms] : columns_) {
        const double sum = sums_[std::exchange(at, at + resample_block)];
        if (place.part == Part::not_finite) {
            state_.sum(place.index).add(sum);
        } else if (place.part == Part::sum) {
            state_.sum(place.index).add_digit(static_cast<std::int64_t>(sum), place.digit);
        } else {
            // Only a forged state has counts that could wrap.
            std::int64_t &count = state_.count(place.index);
            count = static_cast<std::int64_t>(
                count + (static_cast<std::uint64_t>(static_cast<std::int64_t>(sum)) << 32U * place.digit));
        }
    }
    return state_;
}

} // namespace ddpeval
