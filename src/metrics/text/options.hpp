#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "metrics/registry.hpp"
#include "metrics/text/spec.hpp"

namespace ddpeval {

/// Each option that took effect with its value, as the metric text would have it.
using ResolvedOptions = std::vector<std::pair<std::string, std::string>>;

/// "average=macro, top_k=5".
std::string describe(const ResolvedOptions &options);

/// One metric's options: its own settings, then the defaults.
///
/// A getter finds only options that the metric's registry row lists, and gives the fallback for others, so metrics can
/// share the code that reads them. Whatever is read joins the signature that the ranks compare. A setting of the
/// metric's own that nothing reads is an error, so read an option only where it has an effect.
class Options {
  public:
    Options(const MetricInfo &info, std::string_view label, std::span<const Setting> own,
            std::span<const Setting> defaults);

    /// Whether the registry row lists the option.
    [[nodiscard]] bool takes(std::string_view option) const;
    /// Whether the metric's own settings, as opposed to the defaults, have it.
    [[nodiscard]] bool has_own(std::string_view option) const;

    /// For an option that takes numbers or a word: whether it is set to a list, or starts as a number does.
    [[nodiscard]] bool is_numeric(std::string_view option);

    /// The position of the value among `words`, as E: an enum that lists them in the same order.
    template <class E> std::optional<E> choice(std::string_view option, std::initializer_list<std::string_view> words) {
        const std::optional<std::size_t> found = position(option, words, std::nullopt);
        return found ? std::optional(static_cast<E>(*found)) : std::nullopt;
    }
    template <class E> E choice(std::string_view option, std::initializer_list<std::string_view> words, E fallback) {
        return static_cast<E>(*position(option, words, static_cast<std::size_t>(fallback)));
    }
    bool flag(std::string_view option, bool fallback);

    // For these, "none" is the same as not giving the option: it lets one metric step out of a default.
    std::optional<std::int64_t> integer(std::string_view option, std::int64_t least, std::int64_t most,
                                        std::optional<std::int64_t> fallback = std::nullopt);
    /// NaN is accepted if `least` is NaN.
    std::optional<double> number(std::string_view option, double least, double most,
                                 std::optional<double> fallback = std::nullopt);
    /// One value or a [list], in the order given.
    std::vector<std::int64_t> integers(std::string_view option, std::int64_t least, std::int64_t most);
    std::vector<double> numbers(std::string_view option, double least, double most);

    /// The value in lower case.
    std::optional<std::string> word(std::string_view option);

    /// For an option that the metric cannot apply: the default's value, unless that or the metric's own is "none".
    /// Any other value of its own is an error. Neither joins the signature.
    std::optional<std::string> passed_over(std::string_view option);

    /// Adds to the signature what no setting gave.
    void note(std::string_view option, std::string value);

    /// Fails with the metric's label before the message.
    template <class... Parts> [[noreturn]] void refuse(const Parts &...parts) const {
        bad_input(label_, ": ", parts...);
    }

    /// Refuses settings that nothing read, and returns the value of each option that was read.
    [[nodiscard]] ResolvedOptions close() const;

  private:
    const Setting *find(std::string_view option);
    std::optional<std::string_view> single(std::string_view option);
    std::optional<std::size_t> position(std::string_view option, std::span<const std::string_view> words,
                                        std::optional<std::size_t> fallback);
    template <class T> T parse(std::string_view option, std::string_view text, T least, T most) const;
    template <class T> std::optional<T> scalar(std::string_view option, T least, T most, std::optional<T> fallback);
    template <class T> std::vector<T> sequence(std::string_view option, T least, T most);

    const MetricInfo *info_;
    std::string_view label_;
    std::span<const Setting> own_;
    std::span<const Setting> defaults_;
    std::vector<bool> read_;
    ResolvedOptions values_;
};

/// Refuses defaults that no registered metric takes, or that are given twice.
void check_defaults(std::span<const Setting> defaults);

} // namespace ddpeval
