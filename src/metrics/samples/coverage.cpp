#include "metrics/samples/coverage.hpp"

#include <algorithm>
#include <bit>

#include "base/wire.hpp"
#include "base/world_ranks.hpp"

namespace ddpeval {
namespace {

constexpr struct TotalFields : Layout {
    CountField padding = count("padding");
    CountField dropped = count("dropped"); ///< Copies, and padding from saved states.
    CountField loads = count("loads");
    CountField waiting = count("waiting");
    CountField claims = count("claims");
    MaximumField least_id = maximum("least_id"); ///< Complemented.
    MaximumField greatest_id = maximum("greatest_id");
    // By rank.
    CountField samples = count("samples");
    CountField uncertain = count("uncertain");
} total_fields;

IdRange range_in(const State &totals) {
    return {.least = ~totals.maximum(total_fields.least_id),
            .greatest = totals.maximum(total_fields.greatest_id),
            .claims = totals.count(total_fields.claims)};
}

Buffer merge_bits(const Buffer &lower, const Buffer &higher) {
    if (lower.size() != higher.size()) {
        Reader::malformed();
    }
    Buffer merged(lower.size());
    std::ranges::transform(lower.as<std::uint64_t>(), higher.as<std::uint64_t>(), merged.as<std::uint64_t>().begin(),
                           std::bit_or());
    return merged;
}

/// The numbers from 0 to `end` - 1 that are no sample's id. No id may be negative.
Array<std::int64_t> absent_below(const IdLog &ids, std::int64_t end, Exchange &exchange) {
    const std::size_t words = (end + 63) / 64;
    exchange.budget().check(words * sizeof(std::uint64_t) * (exchange.size() > 1 ? 3 : 1));
    Array<std::uint64_t> mine(words, 0);
    ids.for_each([&](const IdLog::Entry &entry) {
        if (is_sample(entry.priority) && entry.id.low < end) {
            mine[entry.id.low / 64] |= std::uint64_t{1} << entry.id.low % 64;
        }
    });
    const Buffer all = exchange.allreduce(Buffer(std::move(mine)), merge_bits);
    const std::span<const std::uint64_t> present = all.as<std::uint64_t>();
    std::size_t count = end;
    for (const std::uint64_t word : present) {
        count -= std::popcount(word);
    }
    exchange.budget().check(count * sizeof(std::int64_t));
    Array<std::int64_t> absent;
    absent.reserve(count);
    for (std::int64_t id = 0; id < end; ++id) {
        if ((present[id / 64] >> id % 64 & 1U) == 0) {
            absent.push_back(id);
        }
    }
    return absent;
}

class Settlement {
  public:
    Settlement(const SampleLog &log, State totals, const CoverageRules &rules, Exchange &exchange,
               std::vector<std::string> &warnings)
        : log_(&log), totals_(std::move(totals)), rules_(&rules), exchange_(&exchange), warnings_(&warnings),
          range_(range_in(totals_)) {}

    SettledCoverage run() {
        if (const std::string fault = padding_fault(total(total_fields.padding), rules_->dataset, rules_->ranks);
            !fault.empty()) {
            fail_everywhere(DDPEVAL_BAD_COVERAGE, fault);
        }
        if (total(total_fields.loads) != 0) {
            check_origins();
        }
        SettledCoverage settled;
        if (compares_ids()) {
            settled.dropped = drop_copies();
        }
        Coverage &coverage = settled.coverage;
        coverage.duplicates = total(total_fields.padding) + total(total_fields.dropped);
        for (int rank = 0; rank < exchange_->size(); ++rank) {
            coverage.samples += coverage.per_rank.emplace_back(total(total_fields.samples, rank));
        }
        coverage.checked = rules_->dataset.size.has_value();
        if (rules_->dataset.size) {
            check_size(coverage, *rules_->dataset.size);
        }
        return settled;
    }

  private:
    [[nodiscard]] std::int64_t total(CountField field, int rank = 0) const { return totals_.count(field, rank); }

    /// The positions of one job's ranks can't collide, unless some of them wait.
    [[nodiscard]] bool compares_ids() const {
        return total(total_fields.waiting) != 0 || (total(total_fields.loads) != 0 && range_.claims != 0);
    }

    void check_origins() const {
        Array<std::uint64_t> all = exchange_->join(Array<std::uint64_t>(std::span(log_->origins)));
        std::ranges::sort(all);
        if (std::ranges::adjacent_find(all) != all.end()) {
            fail_everywhere(DDPEVAL_BAD_COVERAGE, repeated_origin_message());
        }
    }

    Array<std::int64_t> drop_copies() {
        const ContestedIds contested(log_->ids, range_, *exchange_);
        if (!contested.any()) {
            return {};
        }
        Duplicates found = find_duplicates(log_->ids, contested, rules_->check, *exchange_);
        report(found);
        State change;
        change.count(total_fields.dropped) = found.copies;
        change.count(total_fields.samples, exchange_->rank()) = -found.surplus.samples;
        change.count(total_fields.uncertain, exchange_->rank()) = -found.surplus.uncertain;
        exchange_->sum(change);
        totals_.merge(change);
        return std::move(found.dropped);
    }

    /// Collective. Only a text id's hash is kept, so it goes by where it first came.
    [[nodiscard]] std::string name_of(const IdFinding &finding) const {
        if (!rules_->id.holds_text()) {
            return rules_->id.holds_unsigned() ? cat("id ", static_cast<std::uint64_t>(finding.id.low))
                                               : cat("id ", finding.id.low);
        }
        State first;
        log_->ids.for_each([&](const IdLog::Entry &entry) {
            if (entry.id == finding.id && exchange_->rank() == finding.first_rank) {
                first.raise(0, ~entry.number);
            }
        });
        exchange_->sum(first);
        return cat("the id of sample ", ~first.maximum(0),
                   is_local() ? "" : cat(" of rank ", world_rank(finding.first_rank)));
    }

    [[nodiscard]] bool is_local() const { return exchange_->size() != rules_->ranks; }

    [[nodiscard]] std::string where(const IdFinding &finding) const {
        const std::string ranks =
            finding.first_rank == finding.second_rank
                ? cat(" on rank ", world_rank(finding.first_rank))
                : cat(" on ranks ", world_rank(finding.first_rank), " and ", world_rank(finding.second_rank));
        return cat(is_local() ? "" : ranks, " (", counted(finding.ids, "such id"), " in all)");
    }

    void report(const Duplicates &found) const {
        if (const IdFinding &twice = found.counted_twice; twice.ids != 0) {
            fail_everywhere(DDPEVAL_BAD_COVERAGE, name_of(twice), " was counted twice by its position", where(twice),
                            ": saved states overlap, or a rank fed again what another one loaded. Load or merge only ",
                            "one state of each share, such as the last attempt's, and feed only the ids that ",
                            "remaining gives; or pass ids from the start, whose copies are dropped");
        }
        const IdFinding &different = found.different;
        if (different.ids == 0) {
            return;
        }
        const bool targets = rules_->check == CopyCheck::targets;
        const std::string message =
            cat("copies of ", name_of(different), targets ? " have different targets" : " differ widely",
                where(different), targets ? "" : ", and only the first was counted", ": the ids look local to each ",
                different.first_rank == different.second_rank ? "batch" : "rank",
                "; pass each sample's index in the whole data set. If they are parts of one sample, number them with ",
                "the input piece. Set allow_conflicts only if all but one of them are to be dropped");
        targets ? fail_everywhere(DDPEVAL_BAD_COVERAGE, message) : warnings_->push_back(message);
    }

    /// Takes samples that a mask of ambiguous shape dropped for real ones, as far as the data set has room for them.
    void admit_uncertain(Coverage &coverage) const {
        std::int64_t uncertain = 0;
        for (int rank = 0; rank < exchange_->size(); ++rank) {
            uncertain += total(total_fields.uncertain, rank);
        }
        if (uncertain < coverage.missing) {
            return;
        }
        if (uncertain > coverage.missing) {
            warnings_->push_back(cat("a mask of shape [B, 1] dropped ", counted(uncertain, "sample"), ", of which ",
                                     coverage.missing, " must be real for the count to be dataset_size; to have that ",
                                     "checked, give a mask of whole samples the shape [B]"));
        }
        for (int rank = 0; rank < exchange_->size(); ++rank) {
            const std::int64_t admitted = std::min(total(total_fields.uncertain, rank), coverage.missing);
            coverage.per_rank[rank] += admitted;
            coverage.samples += admitted;
            coverage.missing -= admitted;
        }
    }

    [[nodiscard]] std::string name_missing(const Coverage &coverage, std::int64_t size) const {
        constexpr std::int64_t most = 5;
        if (!compares_ids() || rules_->id.holds_text() || range_.least < 0 || range_.greatest >= size) {
            return {};
        }
        const Array<std::int64_t> ids = absent_below(log_->ids, std::min(size, coverage.samples + most), *exchange_);
        const std::span shown(ids.data(), std::min(std::ssize(ids), most));
        const std::int64_t more = coverage.missing - std::ssize(shown);
        return cat(shown.size() == 1 ? " (id " : " (ids ", join(shown), more > 0 ? cat(" and ", more, " more") : "",
                   " missing)");
    }

    [[nodiscard]] std::string_view shortfall_cause(const Coverage &coverage) const {
        if (total(total_fields.loads) != 0) {
            return "a saved state may be missing, or from before its evaluation was through";
        }
        if (!compares_ids() || coverage.duplicates < coverage.missing) {
            return "a loader with drop_last or a loop that ends early is the likely cause";
        }
        return rules_->id.holds_text()
                   ? "the ranks probably list or shuffle the samples in different orders, or some samples share a name"
                   : "the ranks probably shuffle with different seeds, or number their samples locally";
    }

    void check_size(Coverage &coverage, std::int64_t size) const {
        if (coverage.samples > size) {
            fail_everywhere(DDPEVAL_BAD_COVERAGE, "counted ", counted(coverage.samples, "sample"),
                            ", but dataset_size is ", size, ": ",
                            compares_ids() ? "copies of a sample must have one id, and dataset_size must be that of "
                                             "all ranks together"
                                           : "a sampler's padding or a replica was probably counted; pass ids, set "
                                             "shard_block, or mask the padding with one flag for each sample");
        }
        coverage.missing = size - coverage.samples;
        if (coverage.missing != 0 && !rules_->partial) {
            admit_uncertain(coverage);
        }
        if (coverage.missing == 0 || rules_->partial) {
            return;
        }
        const std::string found =
            cat("counted ", coverage.samples, " of ", counted(size, "sample"), name_missing(coverage, size));
        if (!rules_->dataset.allow_missing) {
            fail_everywhere(DDPEVAL_BAD_COVERAGE, found, ": ", shortfall_cause(coverage),
                            "; give every sample to some rank, or set allow_missing for the figure of these alone");
        }
        warnings_->push_back(found);
    }

    const SampleLog *log_;
    State totals_;
    const CoverageRules *rules_;
    Exchange *exchange_;
    std::vector<std::string> *warnings_;
    IdRange range_;
};

} // namespace

State SampleLog::totals(int rank) const {
    State totals;
    totals.count(total_fields.padding) = padding;
    totals.count(total_fields.dropped) = loaded_padding;
    totals.count(total_fields.loads) = loads;
    totals.count(total_fields.waiting) = ids.waiting();
    totals.count(total_fields.claims) = ids.claims();
    totals.raise(total_fields.least_id, 0, ~ids.least());
    totals.raise(total_fields.greatest_id, 0, ids.greatest());
    totals.count(total_fields.samples, rank) = folded.samples + ids.count().samples;
    totals.count(total_fields.uncertain, rank) = folded.uncertain + ids.count().uncertain;
    return totals;
}

SettledCoverage settle_coverage(const SampleLog &log, State totals, const CoverageRules &rules, Exchange &exchange,
                                std::vector<std::string> &warnings) {
    return Settlement(log, std::move(totals), rules, exchange, warnings).run();
}

Array<std::int64_t> remaining_ids(const SampleLog &log, const State &totals, std::int64_t size, Exchange &exchange) {
    if (const IdRange range = range_in(totals); !range.empty() && (range.least < 0 || range.greatest >= size)) {
        fail_everywhere(DDPEVAL_BAD_INPUT, "remaining lists ids from 0 to ", size - 1, ", but a sample has the id ",
                        range.least < 0 ? range.least : range.greatest,
                        "; use each sample's index as its id, or feed all samples again: each counts once");
    }
    return absent_below(log.ids, size, exchange);
}

std::string padding_fault(std::int64_t padding, const Dataset &dataset, int ranks) {
    const std::int64_t round = dataset.shard_block * ranks;
    if (round == 0 || padding <= (round - *dataset.size % round) % round) {
        return {};
    }
    return cat(counted(padding, "sample"), " came past dataset_size ", *dataset.size, ", more than dealing ",
               dataset.shard_block, " at a time to ", counted(ranks, "rank"), " can add as padding: the ranks may ",
               "each read the whole data set, or shard it another way; correct dataset_size and shard_block, or pass ",
               "ids instead");
}

std::string_view repeated_origin_message() {
    return "a saved state was loaded twice, or beside a later save that includes it, and without an id input its "
           "samples would count twice; load each rank's latest save, on one rank only";
}

} // namespace ddpeval
