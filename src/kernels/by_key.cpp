#include "kernels/by_key.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/by_key.cpp"
#include <hwy/foreach_target.h>

#include "kernels/exact-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ddpeval::HWY_NAMESPACE {
namespace {

constexpr std::size_t tile = 512;

/// Raising one total many times over would wait on itself, so a few keys have four each, which items take in turn.
template <class T> class KeyTable {
  public:
    explicit KeyTable(std::size_t key_count)
        : key_count_(key_count), pitch_(key_count <= 128 ? key_count + 1 : 0), totals_(key_count + 1 + 3 * pitch_, 0) {}

    template <class Amount> HWY_INLINE void add(const std::int32_t *keys, std::size_t count, const Amount &amount) {
        T *const first = totals_.data() + 1;
        T *const second = first + pitch_;
        T *const third = second + pitch_;
        T *const fourth = third + pitch_;
        std::size_t at = 0;
        for (; at + 4 <= count; at += 4) {
            first[keys[at]] += amount(at);
            second[keys[at + 1]] += amount(at + 1);
            third[keys[at + 2]] += amount(at + 2);
            fourth[keys[at + 3]] += amount(at + 3);
        }
        for (; at < count; ++at) {
            first[keys[at]] += amount(at);
        }
    }

    template <class Visitor> HWY_INLINE void for_each(const Visitor &visitor) const {
        for (std::size_t key = 0; key < key_count_; ++key) {
            const T *const own = totals_.data() + 1 + key;
            visitor(key, pitch_ == 0 ? own[0] : own[0] + own[pitch_] + own[2 * pitch_] + own[3 * pitch_]);
        }
    }

  private:
    std::size_t key_count_;
    std::size_t pitch_;
    Array<T> totals_;
};

/// Terms are cut into parts on fixed grids, one below the other, so coarse that no sum of one grid's parts is rounded.
class Levels {
  public:
    /// For so many terms of up to 2^high.
    Levels(std::size_t key_count, std::size_t terms, int high)
        : key_count_(key_count), spare_bits_(static_cast<int>(std::bit_width(terms)) + 1), high_(high) {}

    /// Uses the terms up. They are filled up with zeros to whole vectors.
    void add(const std::int32_t *keys, double *HWY_RESTRICT terms, std::size_t count) {
        const Tag d;
        HWY_ALIGN double parts[tile];
        int high = high_;
        for (std::size_t level = 0;; ++level, high += spare_bits_ - 53) {
            const Doubles above = hn::Set(d, power_of_two(high + spare_bits_));
            Doubles any_part = hn::Zero(d);
            Doubles any_rest = hn::Zero(d);
            for (std::size_t at = 0; at < count; at += lanes<double>) {
                const Doubles term = hn::Load(d, terms + at);
                const Doubles part = hn::Sub(hn::Add(term, above), above);
                const Doubles rest = hn::Sub(term, part);
                hn::Store(part, d, parts + at);
                hn::Store(rest, d, terms + at);
                any_part = hn::Or(any_part, part);
                any_rest = hn::Or(any_rest, rest);
            }
            if (!is_zero(any_part)) {
                while (tables_.size() <= level) {
                    tables_.emplace_back(key_count_);
                }
                tables_[level].add(keys, count, [&](std::size_t at) HWY_ATTR { return parts[at]; });
            }
            if (is_zero(any_rest)) {
                return;
            }
        }
    }

    void append_to(Array<KeyPart> &parts) const {
        for (const KeyTable<double> &table : tables_) {
            table.for_each([&](std::size_t key, double total) HWY_ATTR {
                if (total != 0) {
                    parts.push_back({static_cast<std::int32_t>(key), total, 1});
                }
            });
        }
    }

  private:
    std::size_t key_count_;
    int spare_bits_;
    int high_;
    std::vector<KeyTable<double>> tables_;
};

/// The exponent of a power of two above all the values.
HWY_INLINE int high_of(std::span<const double> values) {
    const double *const value = values.data();
    std::uint32_t most = 0;
    for (std::size_t at = 0; at < values.size(); ++at) {
        most = std::max(most, static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(value[at]) << 1U >> 53U));
    }
    return static_cast<int>(most) - 1022;
}

HWY_INLINE void fill(const double *values, std::size_t count, double *HWY_RESTRICT terms) {
    hn::Store(hn::Zero(Tag()), Tag(), terms + (count - 1) / lanes<double> * lanes<double>);
    std::memcpy(terms, values, count * sizeof(double));
}

} // namespace

void key_counts(std::span<const std::int32_t> keys, std::span<std::int64_t> counts) {
    KeyTable<std::int64_t> table(counts.size());
    table.add(keys.data(), keys.size(), [](std::size_t) HWY_ATTR { return 1; });
    table.for_each([&](std::size_t key, std::int64_t count) HWY_ATTR { counts[key] = count; });
}

void key_sums(std::span<const std::int32_t> keys, std::size_t key_count, std::span<const double> a,
              std::span<const double> b, Array<KeyPart> &parts) {
    const Tag d;
    const int high = high_of(a) + (b.empty() ? 0 : high_of(b));
    Levels products(key_count, keys.size(), high);
    Levels errors(key_count, keys.size(), high - 53);
    HWY_ALIGN double terms[tile];
    HWY_ALIGN double others[tile];
    for (std::size_t first = 0; first < keys.size(); first += tile) {
        const std::size_t count = std::min(tile, keys.size() - first);
        fill(&a[first], count, terms);
        bool usual = high < exponent_above(huge_term);
        if (!b.empty()) {
            fill(&b[first], count, others);
            usual = usual && are_usual(terms, count) && are_usual(others, count);
        }
        for (std::size_t at = first; !usual && at < first + count; ++at) {
            if (keys[at] >= 0) {
                parts.push_back({keys[at], a[at], b.empty() ? 1 : b[at]});
            }
        }
        if (usual && !b.empty()) {
            for (std::size_t at = 0; at < count; at += lanes<double>) {
                const Doubles x = hn::Load(d, terms + at);
                const Doubles y = hn::Load(d, others + at);
                const Doubles product = hn::Mul(x, y);
                hn::Store(product, d, terms + at);
                hn::Store(product_error(x, y, product), d, others + at);
            }
            errors.add(&keys[first], others, count);
        }
        if (usual) {
            products.add(&keys[first], terms, count);
        }
    }
    products.append_to(parts);
    errors.append_to(parts);
}

} // namespace ddpeval::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ddpeval {

HWY_EXPORT(key_counts);
HWY_EXPORT(key_sums);

Array<std::int64_t> count_by_key(std::span<const std::int32_t> keys, std::size_t key_count) {
    Array<std::int64_t> counts(key_count);
    DDPEVAL_DISPATCH(key_counts)(keys, counts);
    return counts;
}

Array<KeyPart> sum_by_key(std::span<const std::int32_t> keys, std::size_t key_count, std::span<const double> a,
                          std::span<const double> b) {
    Array<KeyPart> parts;
    DDPEVAL_DISPATCH(key_sums)(keys, key_count, a, b, parts);
    return parts;
}

} // namespace ddpeval
#endif
