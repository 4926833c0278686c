// ROUGE-1, ROUGE-2 and ROUGE-L as rouge-score defines them: the mean over the samples of each one's F1.
#include <algorithm>
#include <array>
#include <bit>

#include "metrics/language/ngrams.hpp"
#include "metrics/language/sequences.hpp"
#include "metrics/language/text.hpp"

namespace ddpeval {
namespace {

constexpr std::array<std::string_view, 3> rouge_parts{"1", "2", "l"};

/// A sample's counts. Each part's F1 is its `matched`, twice over, as a share of its `compared`.
constexpr std::size_t is_counted = 0;
constexpr std::size_t matched_in(std::size_t part) { return 2 * part + 1; }
constexpr std::size_t compared(std::size_t part) { return 2 * part + 2; }

/// The length of the longest common subsequence, by the bit vectors of Crochemore, Iliopoulos, Pinzon and Reid (2001):
/// 64 rows of the table in one word, in linear memory.
class CommonSubsequence {
  public:
    /// No token is above `last_token`.
    std::int64_t operator()(std::span<const std::uint32_t> rows, std::span<const std::uint32_t> columns,
                            std::uint32_t last_token, const std::function<void()> &report_progress) {
        places_.assign(last_token + 1, 0);
        carries_.assign(columns.size(), 0);
        std::int64_t length = 0;
        for (std::size_t top = 0; top < rows.size(); top += band_rows) {
            length += sweep(rows.subspan(top, std::min(band_rows, rows.size() - top)), columns);
            if (unreported_steps_ += columns.size(); unreported_steps_ >= steps_between_reports && report_progress) {
                unreported_steps_ = 0;
                report_progress();
            }
        }
        return length;
    }

  private:
    static constexpr std::size_t band_rows = 64;
    static constexpr std::size_t steps_between_reports = 1U << 20U; ///< A few milliseconds.

    /// Returns what a band of rows adds. Bit i of `level` is clear where the length rises from row i - 1 to row i.
    int sweep(std::span<const std::uint32_t> band, std::span<const std::uint32_t> columns) {
        for (std::size_t i = 0; i < band.size(); ++i) {
            places_[band[i]] |= std::uint64_t{1} << i;
        }
        const std::uint64_t *places = places_.data();
        std::uint8_t *carry = carries_.data();
        std::uint64_t level = UINT64_MAX;
        for (const std::uint32_t token : columns) {
            const __uint128_t sum = __uint128_t{level} + (level & places[token]) + *carry;
            *carry++ = static_cast<std::uint8_t>(sum >> band_rows);
            level = static_cast<std::uint64_t>(sum) | (level & ~places[token]);
        }
        for (const std::uint32_t token : band) {
            places_[token] = 0;
        }
        return std::popcount(~level);
    }

    std::vector<std::uint64_t> places_; ///< By token: the band's rows that hold it.
    std::vector<std::uint8_t> carries_; ///< By column: from the band above.
    std::size_t unreported_steps_ = 0;
};

class RougeCounter final : public SequenceCounter {
  public:
    explicit RougeCounter(const std::function<void()> &report_progress) : report_progress_(&report_progress) {}

    /// Each part has the counts of the reference that suits it best.
    void count(Tokens prediction, std::span<const Tokens> targets, std::span<std::int64_t> counts) override {
        counts[is_counted] = 1;
        const auto offer = [&](std::size_t part, std::int64_t matches, Tokens target, std::size_t order) {
            const std::int64_t both = ngrams_in(prediction, order) + ngrams_in(target, order);
            if (matches * std::max<std::int64_t>(counts[compared(part)], 1) > counts[matched_in(part)] * both) {
                counts[matched_in(part)] = matches;
                counts[compared(part)] = both;
            }
        };
        ngrams_.start(prediction, targets);
        for (std::size_t which = 0; which < targets.size(); ++which) {
            offer(0, ngrams_.matches(which), targets[which], 1);
            const std::int64_t common = subsequence_(ngrams_.prediction().tokens, ngrams_.reference(which).tokens,
                                                     ngrams_.other_token(), *report_progress_);
            offer(2, common, targets[which], 1);
        }
        ngrams_.lengthen();
        for (std::size_t which = 0; which < targets.size(); ++which) {
            offer(1, ngrams_.matches(which), targets[which], 2);
        }
    }

  private:
    const std::function<void()> *report_progress_;
    NgramMatcher ngrams_;
    CommonSubsequence subsequence_;
};

class RougeScan final : public SequenceScan {
  public:
    struct Config {
        SequenceOptions sequences;
        bool doubts_script; ///< The user did not choose how to split the text.

        bool operator==(const Config &) const = default;
    };

    RougeScan(MetricBuilder &builder, const Config &chosen)
        : SequenceScan(builder, chosen.sequences, compared(rouge_parts.size() - 1) + 1), config(chosen) {
        if (const std::string &name = config.sequences.target.name; config.doubts_script) {
            doubt_texts(
                Suspicion(builder, cat("like_other_script:", name),
                          cat(name, " has text in which most letters are not a to z. Like rouge-score, rouge ",
                              "dropped those letters, so its figures are wrong for such text: set split=spaces, ",
                              "or split=characters for a script without spaces; split=ascii keeps these figures")),
                is_mostly_not_ascii);
        }
    }
    const Config config;

  private:
    [[nodiscard]] std::unique_ptr<SequenceCounter>
    make_counter(const std::function<void()> &report_progress) const override {
        return std::make_unique<RougeCounter>(report_progress);
    }
};

constexpr struct RougeFields : Layout {
    MassField samples = mass("samples");
    SumField total = sum("total"); ///< By part: of the samples' weighted F1.
} rouge_fields;

class RougeFold final : public FoldOf<SequenceCounts> {
  public:
    explicit RougeFold(const RougeScan *scan) : FoldOf(rouge_fields), config(scan) {}

    [[nodiscard]] std::size_t elements() const override { return rouge_parts.size(); }

    const RougeScan *const config;

  private:
    void add_records(const SequenceCounts &records, Samples samples, State &state) const override {
        for (std::int64_t sample = samples.begin; sample < samples.end; ++sample) {
            const std::span<const std::int64_t> counts = records.of(sample);
            const double weight = records.weights.empty() ? 1 : records.weights[sample];
            if (records.weights.empty()) {
                state.count(rouge_fields.samples.items) += counts[is_counted];
            } else {
                state.sum(rouge_fields.samples.weight).add_product(weight, static_cast<double>(counts[is_counted]));
            }
            for (std::size_t part = 0; part < rouge_parts.size(); ++part) {
                if (const auto twice = static_cast<double>(2 * counts[matched_in(part)]); twice != 0) {
                    state.sum(rouge_fields.total, part)
                        .add_product(twice / static_cast<double>(counts[compared(part)]), weight);
                }
            }
        }
    }
};

class Rouge final : public Metric {
  public:
    Rouge(MetricBuilder &builder, RougeScan &source) : Metric(source, builder.fold<RougeFold>(&source)) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        const Exact samples = state.mass(rouge_fields.samples);
        for (std::size_t part = 0; part < rouge_parts.size(); ++part) {
            report.scalar(ratio(state.sum(rouge_fields.total, part), samples), rouge_parts[part]);
        }
        if (samples.is_zero()) {
            report.warn("undefined (NaN), because no sample was counted");
        }
    }
};

} // namespace

std::unique_ptr<Metric> make_rouge(MetricBuilder &builder) {
    constexpr std::array splitters{append_ascii_words, append_words, append_printed_characters};
    const auto split = builder.options.choice<std::size_t>("split", {"ascii", "spaces", "characters"});
    const RougeScan::Config config{
        .sequences = SequenceOptions::of_text(builder, splitters[split.value_or(0)]).with_references(builder),
        .doubts_script = !split};
    return std::make_unique<Rouge>(builder, builder.scan<RougeScan>(config));
}

} // namespace ddpeval
