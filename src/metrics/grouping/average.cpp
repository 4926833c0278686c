#include "metrics/grouping/average.hpp"

#include <algorithm>
#include <cmath>

#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

enum Units : std::uint8_t { all_units, skipped_units, warned_units };

/// Warnings end in a NUL, as merging joins the lists.
std::string_view least_warning(std::span<const char> list, std::string_view least = {}) {
    for (std::string_view rest(list.data(), list.size()); !rest.empty();) {
        const std::string_view warning = rest.substr(0, rest.find('\0'));
        least = least.empty() ? warning : std::min(least, warning);
        rest.remove_prefix(std::min(rest.size(), warning.size() + 1));
    }
    return least;
}

void keep_example(const std::string &warning, Rows &list) {
    if (list.bytes() == 0 || warning < least_warning(list.as<char>())) {
        list.resize<char>(0);
        list.append(std::span(warning.c_str(), warning.size() + 1));
    }
}

std::string example(const State &average, Units kind, Exchange &exchange) {
    const auto parts =
        exchange.gather(Buffer::copy_of(average.list(average_fields.example, kind).as<std::byte>()), DDPEVAL_ALL_RANKS);
    std::string_view least;
    for (const Buffer &part : parts) {
        least = least_warning(part.as<char>(), least);
    }
    return least.empty() ? "" : cat("; for one: ", printable(least));
}

} // namespace

bool add_to_means(const Report &unit, double weight, State &average) {
    bool skipped = false;
    Array<double> elements;
    for (std::size_t f = 0; f < unit.figures.size(); ++f) {
        const Figure &figure = unit.figures[f];
        std::span<const double> values(&figure.scalar, 1);
        if (figure.kind != DDPEVAL_KIND_SCALAR) {
            elements.resize(figure.tensor.view.count());
            to_doubles(figure.tensor.view, elements.data());
            values = elements;
        }
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (std::isnan(values[i])) {
                skipped = skipped || f == 0;
                continue;
            }
            const std::size_t index = i * unit.figures.size() + f;
            average.sum(average_fields.weight, index).add(weight);
            average.sum(average_fields.total, index).add_product(values[i], figure.is_support ? 1 : weight);
        }
    }
    return !skipped;
}

void add_to_average(const Report &unit, double weight, State &average) {
    const bool skipped = !add_to_means(unit, weight, average);
    ++average.count(average_fields.units, all_units);
    if (skipped || !unit.warnings.empty()) {
        const Units kind = skipped ? skipped_units : warned_units;
        ++average.count(average_fields.units, kind);
        if (!unit.warnings.empty()) {
            keep_example(unit.warnings.front(), average.list(average_fields.example, kind));
        }
    }
}

void report_average(const Report &blank, std::string_view unit, const State &average, Exchange &exchange,
                    Report &report) {
    bool opposed = false;
    for (std::size_t f = 0; f < blank.figures.size(); ++f) {
        const Figure &figure = blank.figures[f];
        const Tensor form = figure.view();
        std::vector<double> values(form.count());
        for (std::size_t i = 0; i < values.size(); ++i) {
            const std::size_t index = i * blank.figures.size() + f;
            const Exact &total = average.sum(average_fields.total, index);
            opposed = opposed || std::isnan(total.value());
            values[i] = figure.is_support ? total.value() : ratio(total, average.sum(average_fields.weight, index));
        }
        if (figure.kind == DDPEVAL_KIND_SCALAR) {
            report.scalar(values[0], figure.part);
        } else if (figure.is_support) {
            report.support(values, is_float(form.dtype), figure.part);
        } else {
            report.tensor(figure.kind, {Buffer::copy_of(std::as_bytes(std::span(values))), DType::float64, form.dims()},
                          figure.part);
        }
    }
    const std::string all = counted(average.count(average_fields.units, all_units), unit);
    if (average.count(average_fields.units, all_units) == 0) {
        report.warn("undefined (NaN), because no ", unit, " was counted");
    }
    if (opposed) {
        report.warn("undefined (NaN), because the ", unit, "s' values include both inf and -inf");
    }
    if (average.count(average_fields.units, skipped_units) != 0) {
        report.warn(average.count(average_fields.units, skipped_units), " of ", all,
                    " had an undefined value, which the average leaves out", example(average, skipped_units, exchange));
    }
    if (average.count(average_fields.units, warned_units) != 0) {
        report.warn(average.count(average_fields.units, warned_units), " of ", all, " had a warning",
                    example(average, warned_units, exchange));
    }
}

} // namespace ddpeval
