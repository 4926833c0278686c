#include "metrics/text/options.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace ddpeval {
namespace {

const Setting *setting_of(std::span<const Setting> settings, std::string_view option) {
    const auto found = std::find_if(settings.begin(), settings.end(),
                                    [&](const Setting &setting) { return same_word(setting.option, option); });
    return found != settings.end() ? &*found : nullptr;
}

std::optional<std::string_view> find_word(std::span<const std::string_view> words, std::string_view word) {
    const auto found = std::find_if(words.begin(), words.end(), [&](auto listed) { return same_word(listed, word); });
    return found != words.end() ? std::optional(*found) : std::nullopt;
}

void check_once(std::span<const Setting> settings, const Setting &setting, std::string_view where) {
    if (setting_of(settings, setting.option) != &setting) {
        bad_input(where, ": ", in_quotes(setting.option), " is given twice; keep one");
    }
}

bool is_none(std::string_view value) { return same_word(value, "none"); }

} // namespace

Options::Options(const MetricInfo &info, std::string_view label, std::span<const Setting> own,
                 std::span<const Setting> defaults)
    : info_(&info), label_(label), own_(own), defaults_(defaults), read_(own.size()) {
    constexpr std::size_t usual_options = 8;
    values_.reserve(usual_options);
    for (const Setting &setting : own) {
        const std::span<const std::string_view> known = options_of(info);
        if (!find_word(known, setting.option)) {
            refuse(info.name, " has no option ", in_quotes(setting.option),
                   did_you_mean(nearest(setting.option, known)), " It takes ", join(known));
        }
        check_once(own, setting, label);
    }
}

bool Options::takes(std::string_view option) const {
    const std::span<const std::string_view> known = options_of(*info_);
    return std::find(known.begin(), known.end(), option) != known.end();
}

bool Options::has_own(std::string_view option) const { return setting_of(own_, option) != nullptr; }

const Setting *Options::find(std::string_view option) {
    if (const Setting *own = setting_of(own_, option)) {
        read_[own - own_.data()] = true;
        return own;
    }
    const Setting *shared = setting_of(defaults_, option);
    return shared != nullptr && takes(option) ? shared : nullptr;
}

bool Options::is_numeric(std::string_view option) {
    const Setting *setting = find(option);
    return setting != nullptr && (setting->is_list || setting->values.front().find_first_of("+-.0123456789") == 0);
}

std::optional<std::string_view> Options::single(std::string_view option) {
    const Setting *setting = find(option);
    if (setting == nullptr) {
        return std::nullopt;
    }
    if (setting->is_list) {
        refuse(option, " takes one value, not a list; for several, repeat the metric under other labels");
    }
    return setting->values.front();
}

void Options::note(std::string_view option, std::string value) {
    if (std::ranges::find(values_, option, &ResolvedOptions::value_type::first) == values_.end()) {
        values_.emplace_back(option, std::move(value));
    }
}

std::optional<std::string> Options::word(std::string_view option) {
    const std::optional<std::string_view> value = single(option);
    if (!value) {
        return std::nullopt;
    }
    std::string lower = lower_case(*value);
    note(option, lower);
    return lower;
}

std::optional<std::string> Options::passed_over(std::string_view option) {
    const std::optional<std::string_view> value = single(option);
    if (!value || is_none(*value)) {
        return std::nullopt;
    }
    if (has_own(option)) {
        refuse(option, '=', printable(*value), " would not reach its function; remove it, and apply it there");
    }
    return lower_case(*value);
}

std::optional<std::size_t> Options::position(std::string_view option, std::span<const std::string_view> words,
                                             std::optional<std::size_t> fallback) {
    if (const std::optional<std::string_view> value = single(option)) {
        const std::optional<std::string_view> found = find_word(words, *value);
        if (!found && !is_none(*value)) {
            refuse(option, " cannot be ", in_quotes(*value), did_you_mean(nearest(*value, words)), " The choices are ",
                   join(words));
        }
        if (found) {
            fallback = std::find(words.begin(), words.end(), *found) - words.begin();
        }
    }
    if (fallback) {
        note(option, std::string(words[*fallback]));
    }
    return fallback;
}

bool Options::flag(std::string_view option, bool fallback) { return choice(option, {"false", "true"}, fallback); }

template <class T> T Options::parse(std::string_view option, std::string_view text, T least, T most) const {
    std::string digits(text);
    std::erase(digits, '_');
    const char *first = digits.data() + (digits.starts_with('+') ? 1 : 0);
    const char *last = digits.data() + digits.size();
    T value{};
    const auto [end, problem] = std::from_chars(first, last, value);
    const bool any = std::isnan(static_cast<double>(least));
    if (problem != std::errc() || end != last || !(any || (value >= least && value <= most))) {
        const bool bounded = !any && (std::is_integral_v<T> ? least > INT64_MIN : std::isfinite(least));
        const bool capped = !any && (std::is_integral_v<T> ? most < INT64_MAX : std::isfinite(most));
        refuse(option, " is ", in_quotes(text), ", but must be a ", std::is_integral_v<T> ? "whole number" : "number",
               bounded ? cat(" from ", least) : "", capped ? cat(" up to ", most) : "");
    }
    return value;
}

template <class T>
std::optional<T> Options::scalar(std::string_view option, T least, T most, std::optional<T> fallback) {
    const std::optional<std::string_view> text = single(option);
    if (text && !is_none(*text)) {
        fallback = parse(option, *text, least, most);
    }
    if (fallback) {
        note(option, cat(*fallback));
    }
    return fallback;
}

template <class T> std::vector<T> Options::sequence(std::string_view option, T least, T most) {
    std::vector<T> values;
    const Setting *setting = find(option);
    if (setting != nullptr && (setting->is_list || !is_none(setting->values.front()))) {
        for (const std::string &text : setting->values) {
            values.push_back(parse(option, text, least, most));
        }
        note(option, cat('[', join(values), ']'));
    }
    return values;
}

std::optional<std::int64_t> Options::integer(std::string_view option, std::int64_t least, std::int64_t most,
                                             std::optional<std::int64_t> fallback) {
    return scalar(option, least, most, fallback);
}

std::optional<double> Options::number(std::string_view option, double least, double most,
                                      std::optional<double> fallback) {
    return scalar(option, least, most, fallback);
}

std::vector<std::int64_t> Options::integers(std::string_view option, std::int64_t least, std::int64_t most) {
    return sequence(option, least, most);
}

std::vector<double> Options::numbers(std::string_view option, double least, double most) {
    return sequence(option, least, most);
}

ResolvedOptions Options::close() const {
    for (std::size_t i = 0; i < own_.size(); ++i) {
        if (!read_[i]) {
            refuse(in_quotes(own_[i].option), " has no effect with ", values_.empty() ? info_->name : describe(values_),
                   "; remove it");
        }
    }
    return values_;
}

std::string describe(const ResolvedOptions &options) {
    constexpr std::size_t usual_length = 24;
    std::string text;
    text.reserve(options.size() * usual_length);
    for (const auto &[option, value] : options) {
        text.append(text.empty() ? "" : ", ").append(option).append("=").append(value);
    }
    return text;
}

void check_defaults(std::span<const Setting> defaults) {
    for (const Setting &setting : defaults) {
        if (!find_word(all_options(), setting.option)) {
            bad_input("defaults: no metric has an option ", in_quotes(setting.option),
                      did_you_mean(nearest(setting.option, all_options())),
                      " `ddpeval metrics` lists each one's options");
        }
        check_once(defaults, setting, "defaults");
    }
}

} // namespace ddpeval
