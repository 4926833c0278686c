// wer and cer: edits for each target token. The two differ only in how they split text.
#include <algorithm>

#include "metrics/language/numbering.hpp"
#include "metrics/language/sequences.hpp"
#include "metrics/language/text.hpp"

namespace ddpeval {
namespace {

/// Levenshtein's distance by Myers' bit vectors (1999): 64 rows of the table in one word, in linear memory.
class EditDistance {
  public:
    std::int64_t operator()(Tokens rows, Tokens columns, const std::function<void()> &report_progress) {
        const auto start = std::mismatch(rows.begin(), rows.end(), columns.begin(), columns.end());
        rows = {start.first, rows.end()};
        columns = {start.second, columns.end()};
        const auto end = std::mismatch(rows.rbegin(), rows.rend(), columns.rbegin(), columns.rend());
        rows = {rows.begin(), end.first.base()};
        columns = {columns.begin(), end.second.base()};
        if (rows.size() > columns.size()) {
            std::swap(rows, columns);
        }

        numbering_.reset(rows.size());
        rows_.resize(rows.size());
        std::transform(rows.begin(), rows.end(), rows_.begin(), [&](auto token) { return numbering_.add(token); });
        columns_.resize(columns.size());
        std::transform(columns.begin(), columns.end(), columns_.begin(),
                       [&](auto token) { return Column{.token = numbering_.find(token), .rises = 1, .falls = 0}; });
        places_.assign(numbering_.count() + 1, 0);
        for (std::size_t top = 0; top < rows_.size(); top += band_rows) {
            sweep(std::span(rows_).subspan(top, std::min(band_rows, rows_.size() - top)));
            if (unreported_steps_ += columns_.size(); unreported_steps_ >= steps_between_reports && report_progress) {
                unreported_steps_ = 0;
                report_progress();
            }
        }
        std::int64_t distance = std::ssize(rows);
        for (const Column &column : columns_) {
            distance += column.rises - column.falls;
        }
        return distance;
    }

  private:
    static constexpr std::size_t band_rows = 64;
    static constexpr std::size_t steps_between_reports = 1U << 20U; ///< A few milliseconds.

    /// Whether the table's last row so far rises or falls by one on entering this column.
    struct Column {
        std::uint32_t token;
        std::uint8_t rises;
        std::uint8_t falls;
    };

    /// Adds a band of rows. Bit i of `up` and `down` is the step from row i - 1 to row i, in the current column.
    void sweep(std::span<const std::uint32_t> band) {
        for (std::size_t i = 0; i < band.size(); ++i) {
            places_[band[i]] |= std::uint64_t{1} << i;
        }
        const std::uint64_t *places = places_.data();
        const std::size_t last = band.size() - 1;
        std::uint64_t up = UINT64_MAX;
        std::uint64_t down = 0;
        for (Column &column : columns_) {
            const Column above = column;
            const std::uint64_t equal = places[above.token] | above.falls;
            const std::uint64_t as_diagonal = (((equal & up) + up) ^ up) | equal | down;
            const std::uint64_t rises = down | ~(as_diagonal | up);
            const std::uint64_t falls = up & as_diagonal;
            column.rises = rises >> last & 1U;
            column.falls = falls >> last & 1U;
            const std::uint64_t rises_above = rises << 1U | above.rises;
            up = (falls << 1U | above.falls) | ~(as_diagonal | rises_above);
            down = rises_above & as_diagonal;
        }
        for (const std::uint32_t token : band) {
            places_[token] = 0;
        }
    }

    Numbering numbering_;
    std::vector<std::uint32_t> rows_;
    std::vector<Column> columns_;
    std::vector<std::uint64_t> places_; ///< By token: the band's rows that hold it.
    std::size_t unreported_steps_ = 0;
};

enum EditCount : std::uint8_t { edits, target_tokens, edit_counts };

class EditCounter final : public SequenceCounter {
  public:
    explicit EditCounter(const std::function<void()> &report_progress) : report_progress_(&report_progress) {}

    void count(Tokens prediction, std::span<const Tokens> targets, std::span<std::int64_t> counts) override {
        counts[edits] = distance_(prediction, targets[0], *report_progress_);
        counts[target_tokens] = std::ssize(targets[0]);
    }

  private:
    const std::function<void()> *report_progress_;
    EditDistance distance_;
};

class EditScan final : public SequenceScan {
  public:
    EditScan(MetricBuilder &builder, const SequenceOptions &options)
        : SequenceScan(builder, options, edit_counts), config(options) {}
    const SequenceOptions config;

  private:
    [[nodiscard]] std::unique_ptr<SequenceCounter>
    make_counter(const std::function<void()> &report_progress) const override {
        return std::make_unique<EditCounter>(report_progress);
    }
};

class ErrorRate final : public Metric {
  public:
    ErrorRate(MetricBuilder &builder, EditScan &source) : Metric(source, builder.fold<SequenceFold>(&source)) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        const Exact length = SequenceFold::total(state, target_tokens);
        length.is_zero() ? report.undefined("no target has a token")
                         : report.scalar(ratio(SequenceFold::total(state, edits), length));
    }
};

} // namespace

std::unique_ptr<Metric> make_wer(MetricBuilder &builder) {
    return std::make_unique<ErrorRate>(builder,
                                       builder.scan<EditScan>(SequenceOptions::of_tokens(builder, append_words)));
}

std::unique_ptr<Metric> make_cer(MetricBuilder &builder) {
    return std::make_unique<ErrorRate>(builder,
                                       builder.scan<EditScan>(SequenceOptions::of_tokens(builder, append_characters)));
}

} // namespace ddpeval
