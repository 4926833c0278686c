// Look-ups in the registry.
#include "metrics/text/catalogue.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "metrics/registry.hpp"
#include "metrics/text/explanations.hpp"
#include "metrics/text/spec.hpp"

namespace ddpeval {
namespace {

constexpr std::string_view universal_options =
    "mask weight by per group_weight highest lowest interval cluster resamples seed";

/// What other libraries call our inputs.
constexpr std::pair<std::string_view, std::string_view> input_synonyms[] = {
    {"prediction", "pred preds predicted y_pred y_hat y_score y_prob logit logits score scores probs probabilities "
                   "output outputs hypothesis hypotheses"},
    {"target", "label labels y y_true truth gt ground_truth reference references"},
    {"weight", "sample_weight sample_weights"},
    {"id", "ids sample_id sample_ids"},
};

void add_options(std::vector<std::string_view> &options, std::string_view list) {
    for (const std::string_view word : words_of(list)) {
        const auto sets = option_sets();
        const auto set = std::find_if(sets.begin(), sets.end(), [&](const OptionSet &s) { return s.name == word; });
        if (set != sets.end()) {
            add_options(options, set->options);
        } else if (std::find(options.begin(), options.end(), word) == options.end()) {
            options.push_back(word);
        }
    }
}

/// The registry with its lists taken apart, once.
struct Index {
    Index() {
        add_options(custom, universal_options);
        for (const MetricInfo &info : registered_metrics()) {
            add_spelling(info.name, info);
            for (const std::string_view alias : words_of(info.aliases)) {
                add_spelling(alias, info);
            }
            options.emplace_back();
            for (const std::string_view list : {info.options, universal_options}) {
                add_options(options.back(), list);
                add_options(all, list);
            }
        }
    }

    void add_spelling(std::string_view spelling, const MetricInfo &info) {
        spellings.push_back(spelling);
        meanings.push_back(&info);
    }

    std::vector<std::string_view> spellings;
    std::vector<const MetricInfo *> meanings;
    std::vector<std::vector<std::string_view>> options;
    std::vector<std::string_view> all;
    std::vector<std::string_view> universal = words_of(universal_options);
    std::vector<std::string_view> custom = words_of("ignore_index shift prediction target");
};

const Index &registry_index() {
    static const Index index;
    return index;
}

std::string heading_of(const MetricInfo &info) {
    return cat(info.name, info.aliases.empty() ? "" : cat(" (or ", join(words_of(info.aliases)), ')'), "\n    ",
               info.summary, '\n');
}

std::string explain_options(const MetricInfo &info, std::span<const std::string_view> options) {
    constexpr std::size_t width = 100;
    constexpr std::string_view indent = "       ";
    std::string text;
    for (const std::string_view option : options) {
        const Explanation *found = explanation_of(info, option);
        if (found == nullptr) {
            text += cat("    ", option, '\n');
            continue;
        }
        text += cat("    ", option, " = ", found->values,
                    found->fallback.starts_with("required") ? "  (" : "  (default: ", found->fallback, ")\n");
        std::string line(indent);
        for (const std::string_view word : words_of(found->meaning)) {
            if (line.size() + word.size() >= width) {
                text += cat(std::exchange(line, indent), '\n');
            }
            line += cat(' ', word);
        }
        text += cat(line, '\n');
    }
    return text;
}

} // namespace

FoundMetric find_metric(std::string_view name, std::span<const std::string_view> custom) {
    const Index &index = registry_index();
    const auto begin = index.spellings.begin();
    const auto end = index.spellings.end();
    auto found = std::find(begin, end, name);
    if (found == end) {
        found = std::find_if(begin, end, [&](std::string_view spelling) { return same_word(spelling, name); });
    }
    if (found == end) {
        std::vector<std::string_view> known(custom.begin(), custom.end());
        known.insert(known.end(), begin, end);
        bad_input("metrics: there is no metric ", in_quotes(name), did_you_mean(nearest(name, known)),
                  " `ddpeval metrics` lists them all");
    }
    return {.info = index.meanings[found - begin], .spelling = *found};
}

std::span<const std::string_view> options_of(const MetricInfo &info) {
    const Index &index = registry_index();
    return info.make != nullptr ? index.options[&info - registered_metrics().data()] : index.custom;
}

std::span<const std::string_view> all_options() { return registry_index().all; }

std::string_view meant_input(std::string_view name, std::span<const std::string_view> read) {
    const std::string_view slip = nearest(name, read);
    for (const auto &[ours, theirs] : input_synonyms) {
        if (slip.empty() && std::ranges::count(words_of(theirs), name) != 0 && std::ranges::count(read, ours) != 0) {
            return ours;
        }
    }
    return slip;
}

std::string describe_metrics() {
    const std::size_t universal = words_of(universal_options).size();
    std::string text;
    for (const MetricInfo &info : registered_metrics()) {
        const std::span<const std::string_view> options = options_of(info);
        text += cat(heading_of(info), "    options: ", join(options.first(options.size() - universal)), '\n');
    }
    return cat(text, "\nEvery metric also takes ", join(words_of(universal_options)),
               ".\n`ddpeval metrics NAME` explains one metric's options.\n");
}

std::string describe_metric(std::string_view name) {
    const MetricInfo &info = *find_metric(name).info;
    const std::span<const std::string_view> options = options_of(info);
    const std::span<const std::string_view> universal = registry_index().universal;
    return cat(heading_of(info), "\nOptions:\n",
               explain_options(info, options.first(options.size() - universal.size())), "\nOptions of every metric:\n",
               explain_options(info, universal));
}

} // namespace ddpeval
