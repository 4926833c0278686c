#include "metrics/samples/duplicates.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/limits.hpp"
#include "base/wire.hpp"
#include "kernels/sort.hpp"

namespace ddpeval {
namespace {

struct Claim {
    Key id;
    std::int64_t piece;
    std::uint32_t checksum;
    std::uint16_t priority;
    std::uint16_t waits; ///< Among equals, one that is folded already must win.
};

enum ClaimOutcome : std::uint8_t { won, won_further_piece, lost };

struct Findings {
    IdFinding different;
    IdFinding counted_twice;
};

void merge_finding(IdFinding &into, const IdFinding &other) {
    const std::int64_t ids = into.ids + other.ids;
    into = other.ids == 0 || (into.ids != 0 && into.id <= other.id) ? into : other;
    into.ids = ids;
}

Buffer merge_findings(const Buffer &lower, const Buffer &higher) {
    auto merged = Reader(lower).value<Findings>();
    const auto other = Reader(higher).value<Findings>();
    merge_finding(merged.different, other.different);
    merge_finding(merged.counted_twice, other.counted_twice);
    return Buffer::copy_of(std::as_bytes(std::span(&merged, 1)));
}

/// The largest finite magnitude on any rank.
float scale_of(const IdLog &log, Exchange &exchange) {
    std::uint32_t most = 0; // The bits of floats that are not negative order as they do.
    for (const std::shared_ptr<const BatchIds> &batch : log.batches()) {
        for (const std::uint32_t bits : batch->checksums) {
            most = std::max(most, bits < std::bit_cast<std::uint32_t>(HUGE_VALF) ? bits : 0);
        }
    }
    State all;
    all.raise(0, most);
    exchange.sum(all);
    return std::bit_cast<float>(static_cast<std::uint32_t>(all.maximum(0)));
}

/// Decides among the claims that came to this rank.
class Judge {
  public:
    Judge(std::vector<Buffer> claims, CopyCheck check, float scale)
        : claims_(std::move(claims)), check_(check), scale_(scale) {}

    /// For each rank, an Outcome for each of its claims.
    std::vector<Buffer> run() {
        Array<KeyValue> sorted;
        for (std::uint64_t rank = 0; rank < claims_.size(); ++rank) {
            std::uint64_t place = rank << rank_shift;
            for (const Claim &claim : claims_[rank].as<Claim>()) {
                const std::uint64_t merit = 2U * claim.priority + claim.waits;
                sorted.push_back(
                    {.value = merit << merit_shift | place++, .key = static_cast<std::uint64_t>(claim.id.low)});
            }
            outcomes_.emplace_back(Array<std::uint8_t>(claims_[rank].as<Claim>().size(), won));
        }
        sort_keys(sorted);
        for_each_run(sorted, &KeyValue::key, [&](Copies same_word) {
            if (same_word.size() > 1) {
                std::ranges::sort(same_word, {}, [&](KeyValue row) {
                    return std::tuple(claim_of(row).id.high, claim_of(row).piece, row.value);
                });
                for_each_run(
                    same_word, [&](KeyValue row) { return claim_of(row).id.high; },
                    [&](Copies same_id) { judge_id(same_id); });
            }
        });
        return std::move(outcomes_);
    }

    Findings findings;

  private:
    /// The rows of some claims. A row's value orders it among its copies, the winner first.
    using Copies = std::span<KeyValue>;
    static constexpr unsigned merit_shift = 60;
    static constexpr unsigned rank_shift = 44;

    template <class Projection, class Visitor>
    static void for_each_run(Copies rows, const Projection &project, const Visitor &visitor) {
        for (std::size_t begin = 0, end = 1; begin < rows.size(); begin = end++) {
            while (end < rows.size() && std::invoke(project, rows[end]) == std::invoke(project, rows[begin])) {
                ++end;
            }
            visitor(rows.subspan(begin, end - begin));
        }
    }

    static int rank_of(KeyValue row) { return static_cast<int>(row.value >> rank_shift & (limits::ranks - 1U)); }
    static std::size_t index_of(KeyValue row) { return row.value & ((std::uint64_t{1} << rank_shift) - 1); }
    [[nodiscard]] const Claim &claim_of(KeyValue row) const { return claims_[rank_of(row)].as<Claim>()[index_of(row)]; }
    void decide(KeyValue row, ClaimOutcome outcome) {
        outcomes_[rank_of(row)].as<std::uint8_t>()[index_of(row)] = outcome;
    }

    [[nodiscard]] IdFinding finding(KeyValue a, KeyValue b) const {
        return {1, claim_of(a).id, std::min(rank_of(a), rank_of(b)), std::max(rank_of(a), rank_of(b))};
    }

    void judge_id(Copies claims) {
        const KeyValue best = *std::ranges::min_element(claims, {}, &KeyValue::value);
        Findings own;
        for_each_run(
            claims, [&](KeyValue row) { return claim_of(row).piece; },
            [&](Copies copies) {
                decide(copies[0], copies[0] == best ? won : won_further_piece);
                for (const KeyValue copy : copies.subspan(1)) {
                    decide(copy, lost);
                    if (claim_of(copy).waits == 0 && own.counted_twice.ids == 0) {
                        own.counted_twice = finding(copies[0], copy);
                    }
                }
                own.different = own.different.ids == 0 ? compare(copies) : own.different;
            });
        merge_finding(findings.different, own.different);
        merge_finding(findings.counted_twice, own.counted_twice);
    }

    /// Holds the least checksum against the greatest, so that it does not matter which copy came where.
    [[nodiscard]] IdFinding compare(Copies copies) const {
        const KeyValue *least = nullptr;
        const KeyValue *greatest = nullptr;
        for (const KeyValue &copy : copies) {
            if (const Claim &claim = claim_of(copy); claim.priority == 0 && claim.checksum != BatchIds::unchecked) {
                least = least == nullptr || claim.checksum < claim_of(*least).checksum ? &copy : least;
                greatest = greatest == nullptr || claim.checksum > claim_of(*greatest).checksum ? &copy : greatest;
            }
        }
        return least != greatest && differ(claim_of(*least).checksum, claim_of(*greatest).checksum)
                   ? finding(*least, *greatest)
                   : IdFinding();
    }

    [[nodiscard]] bool differ(std::uint32_t least, std::uint32_t greatest) const {
        if (check_ != CopyCheck::magnitudes) {
            return check_ == CopyCheck::targets;
        }
        // A model's outputs vary a little with the batch that a sample is in, and near zero by any factor.
        constexpr float share_of_copy = 0.25F;
        constexpr float share_of_scale = 1e-3F;
        const auto low = std::bit_cast<float>(least);
        const auto high = std::bit_cast<float>(greatest);
        return low < (1 - share_of_copy) * high && high - low > share_of_scale * scale_;
    }

    std::vector<Buffer> claims_;
    std::vector<Buffer> outcomes_;
    CopyCheck check_;
    float scale_;
};

/// What a rank remembers of a claim that it sent.
struct SentClaim {
    std::int64_t number;
    SamplePriority priority;
};

void reserve_for_claims(const IdLog &log, const ContestedIds &contested, MemoryBudget &budget) {
    if (budget.limited()) {
        // A rank receives about as many as it sends.
        constexpr std::size_t claim_bytes = 2 * sizeof(Claim) + sizeof(SentClaim) + sizeof(KeyValue);
        std::size_t claims = 0;
        log.for_each([&](const IdLog::Entry &entry) { claims += contested.contains(entry.id) ? 1 : 0; });
        budget.check(claims * claim_bytes);
    }
}

} // namespace

Duplicates find_duplicates(const IdLog &log, const ContestedIds &contested, CopyCheck check, Exchange &exchange) {
    reserve_for_claims(log, contested, exchange.budget());
    std::vector<Writer> outgoing(exchange.size());
    std::vector<Array<SentClaim>> sent(exchange.size());
    log.for_each([&](const IdLog::Entry &entry) {
        if (contested.contains(entry.id)) {
            const BatchIds *batch = entry.batch;
            const std::size_t owner = owner_of(entry.id, outgoing.size());
            outgoing[owner].value(
                Claim{.id = entry.id,
                      .piece = batch == nullptr || batch->pieces.empty() ? 0 : batch->pieces[entry.index],
                      .checksum = batch != nullptr ? batch->checksum(entry.index) : BatchIds::unchecked,
                      .priority = static_cast<std::uint16_t>(entry.priority),
                      .waits = static_cast<std::uint16_t>(batch != nullptr)});
            sent[owner].push_back({entry.number, entry.priority});
        }
    });
    const float scale = check == CopyCheck::magnitudes ? scale_of(log, exchange) : 0;
    Judge judge(exchange.repartition(take_all(outgoing)), check, scale);
    const std::vector<Buffer> outcomes = exchange.repartition(judge.run());

    Duplicates found;
    for (std::size_t owner = 0; owner < outcomes.size(); ++owner) {
        if (outcomes[owner].size() != sent[owner].size()) {
            Reader::malformed();
        }
        for (std::size_t i = 0; i < sent[owner].size(); ++i) {
            const auto [number, priority] = sent[owner][i];
            const std::uint8_t outcome = outcomes[owner].as<std::uint8_t>()[i];
            found.surplus.add(priority, outcome != won ? 1 : 0);
            if (outcome == lost) {
                found.dropped.push_back(number);
                found.copies += is_sample(priority) ? 1 : 0;
            }
        }
    }
    sort_keys(std::span(reinterpret_cast<std::uint64_t *>(found.dropped.data()), found.dropped.size()));
    const Buffer all =
        exchange.allreduce(Buffer::copy_of(std::as_bytes(std::span(&judge.findings, 1))), merge_findings);
    const auto findings = Reader(all).value<Findings>();
    found.different = findings.different;
    found.counted_twice = findings.counted_twice;
    return found;
}

} // namespace ddpeval
