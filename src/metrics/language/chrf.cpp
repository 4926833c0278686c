// chrF and chrF++ as sacreBLEU defines them, from 0 to 1.
#include <algorithm>

#include "metrics/language/ngrams.hpp"
#include "metrics/language/sequences.hpp"
#include "metrics/language/text.hpp"

namespace ddpeval {
namespace {

constexpr std::int64_t longest_chrf_order = 16;

/// A sample has these counts for each order of characters, and then for each of words.
enum NgramCount : std::uint8_t { predicted, wanted, matched, counts_per_order };

struct Definition {
    [[nodiscard]] std::size_t orders() const { return char_order + word_order; }
    [[nodiscard]] std::size_t fields() const { return orders() * counts_per_order; }
    bool operator==(const Definition &) const = default;

    std::size_t char_order;
    std::size_t word_order;
    double beta;
};

/// The F score of the mean precision and the mean recall, over the orders of which both sides have an n-gram.
class MeanScore {
  public:
    void add(double precision, double recall) {
        precisions_ += precision;
        recalls_ += recall;
        ++orders_;
    }
    [[nodiscard]] double value(double beta) const {
        if (precisions_ == 0 || recalls_ == 0) {
            return 0;
        }
        const double precision = precisions_ / orders_;
        const double recall = recalls_ / orders_;
        return (1 + beta * beta) * precision * recall / (beta * beta * precision + recall);
    }

  private:
    double precisions_ = 0;
    double recalls_ = 0;
    double orders_ = 0;
};

void append_characters_and_words(std::string_view text, Array<std::int64_t> &tokens) {
    append_printed_characters(text, tokens);
    append_words_and_marks(text, tokens);
}

/// The characters or the words of what append_characters_and_words made.
Tokens part_of(Tokens tokens, bool words) {
    const auto first_word = std::ranges::partition_point(tokens, [](std::int64_t token) { return token >= 0; });
    return words ? Tokens(first_word, tokens.end()) : Tokens(tokens.begin(), first_word);
}

class ChrfCounter final : public SequenceCounter {
  public:
    explicit ChrfCounter(const Definition &definition) : definition_(definition) {}

    /// The counts are those of the first reference with the highest score.
    void count(Tokens prediction, std::span<const Tokens> targets, std::span<std::int64_t> counts) override {
        all_.resize(targets.size() * counts.size());
        count_orders(prediction, targets, false);
        count_orders(prediction, targets, true);
        double best = -1;
        for (std::size_t which = 0; which < targets.size(); ++which) {
            const std::span own = std::span(all_).subspan(which * counts.size(), counts.size());
            // In percent, so that rounding settles a near tie as it does in sacreBLEU.
            if (const double score = 100 * score_of(own); !targets[which].empty() && score > best) {
                best = score;
                std::ranges::copy(own, counts.begin());
            }
        }
    }

  private:
    void count_orders(Tokens whole, std::span<const Tokens> targets, bool words) {
        const Tokens prediction = part_of(whole, words);
        references_.resize(targets.size());
        std::ranges::transform(targets, references_.begin(), [&](Tokens target) { return part_of(target, words); });
        const std::size_t orders_before = words ? definition_.char_order : 0;
        for (std::size_t order = 1; order <= (words ? definition_.word_order : definition_.char_order); ++order) {
            order == 1 ? ngrams_.start(prediction, references_) : ngrams_.lengthen();
            for (std::size_t which = 0; which < targets.size(); ++which) {
                std::int64_t *own =
                    &all_[which * definition_.fields() + (orders_before + order - 1) * counts_per_order];
                own[wanted] = ngrams_in(references_[which], order);
                own[predicted] = own[wanted] != 0 ? ngrams_in(prediction, order) : 0;
                own[matched] = ngrams_.matches(which);
            }
        }
    }

    [[nodiscard]] double score_of(std::span<const std::int64_t> counts) const {
        MeanScore score;
        for (; !counts.empty(); counts = counts.subspan(counts_per_order)) {
            if (counts[predicted] != 0) {
                const auto right = static_cast<double>(counts[matched]);
                score.add(right / static_cast<double>(counts[predicted]), right / static_cast<double>(counts[wanted]));
            }
        }
        return score.value(definition_.beta);
    }

    Definition definition_;
    NgramMatcher ngrams_;
    std::vector<Tokens> references_;
    std::vector<std::int64_t> all_; ///< The counts against each reference.
};

class ChrfScan final : public SequenceScan {
  public:
    struct Config {
        SequenceOptions sequences;
        Definition definition;

        bool operator==(const Config &) const = default;
    };

    ChrfScan(MetricBuilder &builder, const Config &chosen)
        : SequenceScan(builder, chosen.sequences, chosen.definition.fields()), config(chosen) {}
    const Config config;

  private:
    [[nodiscard]] std::unique_ptr<SequenceCounter>
    make_counter(const std::function<void()> & /*report_progress*/) const override {
        return std::make_unique<ChrfCounter>(config.definition);
    }
};

class Chrf final : public Metric {
  public:
    Chrf(MetricBuilder &builder, ChrfScan &source)
        : Metric(source, builder.fold<SequenceFold>(&source)), definition_(source.config.definition) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        if (SequenceFold::total(state, wanted).is_zero()) {
            report.undefined("no target has a character");
            return;
        }
        MeanScore score;
        for (std::size_t first = 0; first < definition_.fields(); first += counts_per_order) {
            const Exact right = SequenceFold::total(state, first + matched);
            if (const Exact all = SequenceFold::total(state, first + predicted); !all.is_zero()) {
                score.add(ratio(right, all), ratio(right, SequenceFold::total(state, first + wanted)));
            }
        }
        report.scalar(score.value(definition_.beta));
    }

  private:
    Definition definition_;
};

} // namespace

std::unique_ptr<Metric> make_chrf(MetricBuilder &builder) {
    Options &options = builder.options;
    const Definition definition{
        .char_order = static_cast<std::size_t>(*options.integer("char_order", 1, longest_chrf_order, 6)),
        .word_order = static_cast<std::size_t>(*options.integer("word_order", 0, longest_chrf_order, 0)),
        .beta = *options.number("beta", 0, 1e6, 2)};
    const auto split = definition.word_order != 0 ? append_characters_and_words : append_printed_characters;
    const ChrfScan::Config config{SequenceOptions::of_text(builder, split).with_references(builder), definition};
    return std::make_unique<Chrf>(builder, builder.scan<ChrfScan>(config));
}

} // namespace ddpeval
