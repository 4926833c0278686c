#include "result/json.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace ddpeval {
namespace {

/// A byte that is not UTF-8 becomes U+FFFD. With `ascii`, no character is left that a terminal could act on.
void append_string(std::string &json, std::string_view text, bool ascii) {
    json += nlohmann::json(text).dump(-1, ' ', ascii, nlohmann::json::error_handler_t::replace);
}

void append_strings(std::string &json, std::span<const std::string_view> strings) {
    json += '[';
    for (const std::string_view &text : strings) {
        json += &text == strings.data() ? "" : ", ";
        append_string(json, text, printable(text) != text);
    }
    json += ']';
}

template <class T> void append_json_number(std::string &json, T number) {
    if constexpr (std::is_floating_point_v<T>) {
        // JSON has no such numbers. Most languages read these three words back as floats.
        if (!std::isfinite(number)) {
            json += std::isnan(number) ? "\"NaN\"" : number > 0 ? "\"Infinity\"" : "\"-Infinity\"";
            return;
        }
    }
    append(json, number);
}

void append_elements(std::string &json, const Tensor &tensor) {
    if (tensor.ndim == 0) {
        visit(tensor.dtype, [&]<class T>(T) { append_json_number(json, load<T>(tensor.data)); });
        return;
    }
    json += '[';
    for (std::int64_t i = 0; i < tensor.shape[0]; ++i) {
        json += i == 0 ? "" : ", ";
        append_elements(json, tensor.select(0, i));
    }
    json += ']';
}

void append_entry(std::string &json, const Entry &entry) {
    const Tensor &tensor = entry.tensor.view;
    if (!tensor.on_host()) {
        bad_input("the entry ", in_quotes(entry.name), " is on a CUDA device; gather host tensors to render them");
    }
    const bool is_text = entry.kind == DDPEVAL_KIND_TEXT;
    const std::vector<std::string_view> strings = is_text ? entry.strings() : std::vector<std::string_view>();
    append_string(json, without_controls(entry.name), false);
    json += R"(: {"metric": )";
    append_string(json, entry.metric, true);
    json +=
        cat(R"(, "kind": ")", json_kinds.at(entry.kind), R"(", "dtype": ")", is_text ? "string" : name_of(tensor.dtype),
            R"(", "shape": )", is_text ? cat('[', strings.size(), ']') : describe(tensor.dims()), R"(, "value": )");
    is_text ? append_strings(json, strings) : append_elements(json, tensor);
    json += '}';
}

void append_provenance(std::string &json, const Provenance &provenance) {
    const auto member = [&](std::string_view before, std::string_view name) {
        json += before;
        append_string(json, without_controls(name), false);
        json += ": ";
    };
    member(",\n  ", "library");
    append_string(json, provenance.library, true);
    json += cat(",\n  \"step\": ", provenance.step, ",\n  \"metrics\": {");
    for (const Provenance::Metric &metric : provenance.metrics) {
        member(&metric == provenance.metrics.data() ? "\n    " : ",\n    ", metric.label);
        member("{", "metric");
        append_string(json, metric.name, true);
        json += R"(, "options": {)";
        for (const auto &option : metric.options) {
            member(&option == metric.options.data() ? "" : ", ", option.first);
            append_string(json, without_controls(option.second), false);
        }
        json += '}';
        if (!metric.fingerprint.empty()) {
            member(", ", "fingerprint");
            append_string(json, metric.fingerprint, true);
        }
        json += '}';
    }
    json += "\n  }";
}

/// They come last, as they are long and of no use to a reader.
void append_replicates(std::string &json, std::span<const Entry> entries) {
    std::string_view before = ",\n  \"replicates\": {\n    ";
    for (const Entry &entry : entries) {
        if (entry.replicates) {
            json += std::exchange(before, ",\n    ");
            append_string(json, without_controls(entry.name), false);
            json += ": ";
            const std::int64_t count = std::ssize(entry.replicates->as<double>());
            append_elements(json, Tensor::dense(entry.replicates->data(), DType::float64, {&count, 1}));
        }
    }
    json += before == ",\n    " ? "\n  }" : "";
}

} // namespace

std::string to_json(const Result &result) {
    std::string json = cat("{\n  \"version\": ", json_version, ",\n  \"entries\": {");
    for (const Entry &entry : result.entries) {
        json += &entry == result.entries.data() ? "\n    " : ",\n    ";
        append_entry(json, entry);
    }
    const Coverage &coverage = result.coverage;
    json += cat("\n  },\n  \"coverage\": {\"samples\": ", coverage.samples, ", \"duplicates\": ", coverage.duplicates,
                ", \"missing\": ", coverage.missing, ", \"per_rank\": ", describe(coverage.per_rank),
                coverage.checked ? cat(", \"checked\": ", *coverage.checked ? "true" : "false") : "",
                "},\n  \"warnings\": [");
    for (const std::string &warning : result.warnings) {
        json += &warning == result.warnings.data() ? "" : ", ";
        append_string(json, without_controls(warning), false);
    }
    json += ']';
    if (result.provenance) {
        append_provenance(json, *result.provenance);
    }
    append_replicates(json, result.entries);
    return json + "\n}\n";
}

} // namespace ddpeval
