#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"
#include "result/json.hpp"

namespace ddpeval {
namespace {

using Json = nlohmann::ordered_json;

template <class... Parts> [[noreturn]] void refuse_json(const Parts &...parts) {
    bad_input("this is not the JSON of a result: ", parts..., "; pass the whole text that a result's JSON had");
}

const Json &member(const Json &object, const char *name, bool (Json::*has_type)() const noexcept,
                   std::string_view where) {
    const auto found = object.find(name);
    if (found == object.end() || !((*found).*has_type)()) {
        refuse_json(where, " has no \"", name, "\" of the right type");
    }
    return *found;
}

std::string text_in(const Json &value, std::string_view where) {
    if (!value.is_string() || value.get_ref<const std::string &>().find('\0') != std::string::npos) {
        refuse_json(where, " has something other than a string, or one with a NUL");
    }
    return value.get<std::string>();
}

std::string text_member(const Json &object, const char *name, std::string_view where) {
    return text_in(member(object, name, &Json::is_string, where), where);
}

template <class T> T integer_in(const Json &value, std::string_view where) {
    if (value.is_number_unsigned() && std::in_range<T>(value.get<std::uint64_t>())) {
        return static_cast<T>(value.get<std::uint64_t>());
    }
    if (!value.is_number_integer() || value.is_number_unsigned() || !std::in_range<T>(value.get<std::int64_t>())) {
        refuse_json(where, " has a value that is not an integer of its type");
    }
    return static_cast<T>(value.get<std::int64_t>());
}

std::int64_t count_in(const Json &value, std::string_view where) {
    const auto count = integer_in<std::int64_t>(value, where);
    if (count < 0) {
        refuse_json(where, " has a negative count");
    }
    return count;
}

double float_in(const Json &value, std::string_view where) {
    if (value.is_number()) {
        // The parser takes "-0" for an integer, and only that zero for a signed one.
        const auto number = value.get<double>();
        return value.type() == Json::value_t::number_integer && number == 0 ? -0.0 : number;
    }
    const std::string word = value.is_string() ? value.get<std::string>() : "";
    if (word != "NaN" && word != "Infinity" && word != "-Infinity") {
        refuse_json(where, " has a value that is no number");
    }
    return word == "NaN" ? std::nan("") : word == "Infinity" ? HUGE_VAL : -HUGE_VAL;
}

void read_elements(const Json &value, DType dtype, Shape shape, std::string_view where, Array<std::byte> &elements) {
    if (!shape.empty()) {
        if (!value.is_array() || std::cmp_not_equal(value.size(), shape[0])) {
            refuse_json(where, " has a value that is not of its shape");
        }
        for (const Json &inner : value) {
            read_elements(inner, dtype, shape.subspan(1), where, elements);
        }
        return;
    }
    std::byte *element = elements.extend(size_of(dtype));
    if (dtype == DType::int64 || dtype == DType::uint64) {
        const std::uint64_t bits =
            dtype == DType::int64 ? integer_in<std::int64_t>(value, where) : integer_in<std::uint64_t>(value, where);
        std::memcpy(element, &bits, sizeof bits);
    } else if (!store(float_in(value, where), dtype, element)) {
        refuse_json(where, " has a value that is not an integer of its type");
    }
}

std::optional<DType> dtype_named(std::string_view name) {
    for (int code = 0; code <= static_cast<int>(DType::float64); ++code) {
        if (name_of(static_cast<DType>(code)) == name) {
            return static_cast<DType>(code);
        }
    }
    return std::nullopt;
}

bool suits(std::int64_t kind, std::size_t axes) {
    switch (kind) {
    case DDPEVAL_KIND_SCALAR:
        return axes == 0;
    case DDPEVAL_KIND_MATRIX:
        return axes == 2 || axes == 3;
    case DDPEVAL_KIND_ROWS:
        return axes >= 1 && axes <= limits::axes;
    default:
        return axes == 1;
    }
}

OwnedTensor read_strings(const Json &value, std::int64_t count, std::string_view where) {
    if (!value.is_array() || std::cmp_not_equal(value.size(), count)) {
        refuse_json(where, " has a value that is not of its shape");
    }
    Array<char> joined;
    for (const Json &one : value) {
        const std::string text = text_in(one, where);
        joined.append(std::span(text.c_str(), text.size() + 1));
    }
    const std::int64_t bytes = std::ssize(joined);
    return {Buffer(std::move(joined)), DType::uint8, {&bytes, 1}};
}

void read_entry(const std::string &name, const Json &given, Result &result) {
    const std::string where = "the entry " + in_quotes(name);
    const std::string dtype_name = text_member(given, "dtype", where);
    const std::int64_t kind = std::ranges::find(json_kinds, text_member(given, "kind", where)) - json_kinds.begin();
    const std::optional<DType> dtype = dtype_named(dtype_name);
    if (kind == std::ssize(json_kinds) || (kind == DDPEVAL_KIND_TEXT ? dtype_name != "string" : !dtype)) {
        result.warnings.push_back(where +
                                  " is left out, as its kind or type is not known; a later version may read it");
        return;
    }
    std::vector<std::int64_t> shape;
    for (const Json &length : member(given, "shape", &Json::is_array, where)) {
        shape.push_back(count_in(length, where));
    }
    if (!suits(kind, shape.size()) || !given.contains("value") || name.find('\0') != std::string::npos) {
        refuse_json(where, " has no value, a NUL in its name, or a shape that its kind cannot have");
    }
    Entry entry{.name = name, .metric = text_member(given, "metric", where), .kind = kind, .tensor = {}};
    if (kind == DDPEVAL_KIND_TEXT) {
        entry.tensor = read_strings(given["value"], shape[0], where);
    } else {
        Array<std::byte> elements;
        elements.reserve(std::min(OwnedTensor::bytes_for(*dtype, shape), given["value"].size() * size_of(*dtype)));
        read_elements(given["value"], *dtype, shape, where, elements);
        entry.tensor = {Buffer(std::move(elements)), *dtype, shape};
    }
    result.entries.push_back(std::move(entry));
}

Coverage read_coverage(const Json &given) {
    constexpr std::string_view where = "the coverage";
    Coverage coverage;
    coverage.samples = count_in(member(given, "samples", &Json::is_number, where), where);
    coverage.duplicates = count_in(member(given, "duplicates", &Json::is_number, where), where);
    coverage.missing = count_in(member(given, "missing", &Json::is_number, where), where);
    for (const Json &count : member(given, "per_rank", &Json::is_array, where)) {
        coverage.per_rank.push_back(count_in(count, where));
    }
    if (given.contains("checked")) {
        coverage.checked = member(given, "checked", &Json::is_boolean, where).get<bool>();
    }
    return coverage;
}

Provenance read_provenance(const Json &root) {
    Provenance provenance{.library = text_member(root, "library", "it"),
                          .step = integer_in<std::int64_t>(member(root, "step", &Json::is_number, "it"), "\"step\""),
                          .metrics = {}};
    for (const auto &[label, given] : member(root, "metrics", &Json::is_object, "it").items()) {
        const std::string where = "the metric " + in_quotes(label);
        Provenance::Metric metric{.label = label, .name = text_member(given, "metric", where), .options = {}};
        for (const auto &[option, value] : member(given, "options", &Json::is_object, where).items()) {
            metric.options.emplace_back(option, text_in(value, where));
        }
        metric.fingerprint = given.contains("fingerprint") ? text_member(given, "fingerprint", where) : "";
        provenance.metrics.push_back(std::move(metric));
    }
    return provenance;
}

void read_replicates(const Json &all, Entry &entry) {
    if (!all.contains(entry.name)) {
        return;
    }
    const std::string where = "the replicates of " + in_quotes(entry.name);
    const Json &given = all[entry.name];
    const std::int64_t count = entry.tensor.view.count();
    const std::int64_t length = std::ssize(given);
    if (entry.tensor.view.dtype != DType::float64 || (count == 0 ? length : length % count) != 0) {
        refuse_json(where, " don't fit that entry");
    }
    Array<std::byte> elements;
    read_elements(given, DType::float64, {&length, 1}, where, elements);
    entry.replicates = Buffer(std::move(elements));
}

Json parse(std::string_view json) {
    // Copying a value recurses, so its depth must be bounded.
    const auto check_depth = [](int depth, Json::parse_event_t /*event*/, Json & /*value*/) {
        if (depth > 4 * limits::axes) {
            refuse_json("it is nested too deeply");
        }
        return true;
    };
    try {
        return Json::parse(json.begin(), json.end(), check_depth);
    } catch (const Json::exception &error) {
        const std::string_view message = error.what();
        refuse_json(printable(clipped(message.substr(message.find(' ') + 1), 300)));
    }
}

} // namespace

Result from_json(std::string_view json) {
    const Json root = parse(json);
    const Json &entries = member(root, "entries", &Json::is_object, "it");
    if (const std::int64_t version = count_in(member(root, "version", &Json::is_number, "it"), "\"version\"");
        version != json_version) {
        bad_input("the result's JSON has format version ", version, ", but this library reads version ", json_version,
                  "; upgrade the library");
    }
    Result result;
    result.coverage = read_coverage(member(root, "coverage", &Json::is_object, "it"));
    for (const Json &warning : member(root, "warnings", &Json::is_array, "it")) {
        result.warnings.push_back(without_controls(text_in(warning, "\"warnings\"")));
    }
    for (const auto &[name, entry] : entries.items()) {
        read_entry(name, entry, result);
    }
    for (std::size_t i = 0; root.contains("replicates") && i < result.entries.size(); ++i) {
        read_replicates(member(root, "replicates", &Json::is_object, "it"), result.entries[i]);
    }
    if (root.contains("library")) {
        result.provenance = read_provenance(root);
    }
    return result;
}

} // namespace ddpeval
