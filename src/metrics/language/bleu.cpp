// Corpus BLEU as sacreBLEU defines it, from 0 to 1.
#include <algorithm>
#include <cmath>

#include "metrics/language/ngrams.hpp"
#include "metrics/language/sequences.hpp"
#include "metrics/language/text.hpp"

namespace ddpeval {
namespace {

constexpr std::int64_t longest_bleu_order = 16;

/// A sample's counts. Those of n-grams follow in pairs, from n = 1.
constexpr std::size_t reference_length = 0;
constexpr std::size_t predicted_ngrams(std::size_t order) { return 2 * order - 1; }
constexpr std::size_t matched_ngrams(std::size_t order) { return 2 * order; }

class NgramCounter final : public SequenceCounter {
  public:
    explicit NgramCounter(std::size_t max_order) : max_order_(max_order) {}

    void count(Tokens prediction, std::span<const Tokens> targets, std::span<std::int64_t> counts) override {
        counts[reference_length] = closest_length(std::ssize(prediction), targets);
        ngrams_.start(prediction, targets);
        for (std::size_t order = 1; order <= std::min(max_order_, prediction.size()); ++order) {
            if (order > 1) {
                ngrams_.lengthen();
            }
            counts[predicted_ngrams(order)] = ngrams_in(prediction, order);
            counts[matched_ngrams(order)] = ngrams_.matches_in_any();
        }
    }

  private:
    /// The shorter of two that are equally close. A reference with no token is an unused slot.
    static std::int64_t closest_length(std::int64_t length, std::span<const Tokens> targets) {
        std::int64_t closest = 0;
        const auto distance = [&](std::int64_t other) { return std::pair(std::abs(other - length), other); };
        for (const Tokens target : targets) {
            const std::int64_t other = std::ssize(target);
            if (other != 0 && (closest == 0 || distance(other) < distance(closest))) {
                closest = other;
            }
        }
        return closest;
    }

    std::size_t max_order_;
    NgramMatcher ngrams_;
};

class NgramScan final : public SequenceScan {
  public:
    struct Config {
        SequenceOptions sequences;
        std::size_t max_order;

        bool operator==(const Config &) const = default;
    };

    NgramScan(MetricBuilder &builder, const Config &chosen)
        : SequenceScan(builder, chosen.sequences, matched_ngrams(chosen.max_order) + 1), config(chosen) {}
    const Config config;

  private:
    [[nodiscard]] std::unique_ptr<SequenceCounter>
    make_counter(const std::function<void()> & /*report_progress*/) const override {
        return std::make_unique<NgramCounter>(config.max_order);
    }
};

enum class Smoothing : std::uint8_t { exp, none };

class Bleu final : public Metric {
  public:
    Bleu(MetricBuilder &builder, NgramScan &source)
        : Metric(source, builder.fold<SequenceFold>(&source)), max_order_(source.config.max_order),
          smoothing_(builder.options.choice("smoothing", {"exp", "none"}, Smoothing::exp)),
          sentence_(builder.per_sample) {}

    void compute(const State &state, Exchange & /*exchange*/, Report &report) const override {
        const Exact length = SequenceFold::total(state, predicted_ngrams(1));
        const Exact wanted = SequenceFold::total(state, reference_length);
        if (wanted.is_zero()) {
            report.undefined("no target has a token");
            report.scalar(undefined_value, "brevity_penalty");
            return;
        }
        const double penalty = std::exp(std::min(0.0, ratio(length - wanted, length)));
        report.scalar(penalty * mean_precision(state));
        report.scalar(penalty, "brevity_penalty");
    }

  private:
    [[nodiscard]] double mean_precision(const State &state) const {
        double logs = 0;
        double orders = 0;
        double stand_in = 1;
        for (std::size_t order = 1; order <= max_order_; ++order) {
            const Exact all = SequenceFold::total(state, predicted_ngrams(order));
            Exact right = SequenceFold::total(state, matched_ngrams(order));
            if (order > 1 && all.is_zero() && sentence_) {
                break;
            }
            if (right.is_zero()) {
                if (order == 1 || all.is_zero() || smoothing_ == Smoothing::none) {
                    return 0;
                }
                right = Exact(stand_in /= 2);
            }
            logs += std::log(std::min(1.0, ratio(right, all))); // Small weights can leave less than the stand-in.
            ++orders;
        }
        return std::exp(logs / orders);
    }

    std::size_t max_order_;
    Smoothing smoothing_;
    bool sentence_; ///< Orders longer than the prediction are left out, as in sacreBLEU's sentence_bleu.
};

} // namespace

std::unique_ptr<Metric> make_bleu(MetricBuilder &builder) {
    const NgramScan::Config config{
        .sequences = SequenceOptions::of_tokens(builder, append_words, append_13a_tokens).with_references(builder),
        .max_order = static_cast<std::size_t>(*builder.options.integer("max_order", 1, longest_bleu_order, 4))};
    return std::make_unique<Bleu>(builder, builder.scan<NgramScan>(config));
}

} // namespace ddpeval
