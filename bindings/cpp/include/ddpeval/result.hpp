#pragma once

#include <ddpeval.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "error.hpp"
#include "tensor.hpp"

namespace ddpeval {
inline namespace v1 {
inline namespace v1_1 {

struct Entry {
    std::string name;
    std::string metric;
    std::int64_t kind; ///< DDPEVAL_KIND_*
    Tensor tensor;
};

/// Programs bind these four members by place, so it can't grow.
struct Coverage {
    std::int64_t samples;
    std::int64_t duplicates;
    std::int64_t missing;
    std::vector<std::int64_t> per_rank;
};

/// Copies share one C result, which lives as long as any of them or of the tensors that they handed out.
class Result {
  public:
    /// Takes ownership.
    explicit Result(ddpeval_result *result) : result_(result, ddpeval_result_destroy) {}

    /// Reads back what `json` gave, in this release or an earlier one.
    static Result from_json(std::string_view json) {
        ddpeval_result *result = nullptr;
        detail::call(ddpeval_result_from_json, json.data(), json.size(), &result);
        return Result(result);
    }

    double scalar(const std::string &name) const {
        double value = 0;
        detail::call(ddpeval_result_scalar, get(), name.c_str(), &value);
        return value;
    }

    Tensor tensor(const std::string &name) const {
        ddpeval_tensor tensor{};
        detail::call(ddpeval_result_tensor, get(), name.c_str(), &tensor);
        return Tensor(tensor, result_);
    }

    /// The ids or keys in an entry of DDPEVAL_KIND_TEXT.
    std::vector<std::string> strings(const std::string &name) const {
        const char *const *first = nullptr;
        std::size_t count = 0;
        detail::call(ddpeval_result_strings, get(), name.c_str(), &first, &count);
        return {first, first + count};
    }

    std::vector<Entry> entries() const {
        std::vector<Entry> entries;
        for (std::size_t index = 0; index < ddpeval_result_entry_count(get()); ++index) {
            ddpeval_entry entry{};
            entry.size = sizeof entry;
            detail::call(ddpeval_result_entry, get(), index, &entry);
            entries.push_back({entry.name, entry.metric, entry.kind, Tensor(entry.tensor, result_)});
        }
        return entries;
    }

    Coverage coverage() const {
        const ddpeval_coverage counts = c_coverage();
        return {counts.samples, counts.duplicates, counts.missing,
                std::vector<std::int64_t>(counts.per_rank, counts.per_rank + counts.rank_count)};
    }

    /// False: there was no dataset_size, so nothing would show a sample too many or too few.
    bool coverage_checked() const { return c_coverage().checked != 0; }

    std::vector<std::string> warnings() const {
        std::vector<std::string> warnings(ddpeval_result_warning_count(get()));
        for (std::size_t index = 0; index < warnings.size(); ++index) {
            warnings[index] = ddpeval_result_warning(get(), index);
        }
        return warnings;
    }

    std::string json() const {
        const char *json = nullptr;
        detail::call(ddpeval_result_json, get(), &json);
        return json;
    }

    std::string table(const std::vector<std::string> &class_names = {}) const {
        std::vector<const char *> names;
        names.reserve(class_names.size());
        for (const std::string &name : class_names) {
            names.push_back(name.c_str());
        }
        const char *table = nullptr;
        detail::call(ddpeval_result_table, get(), names.data(), names.size(), &table);
        return table;
    }

    const ddpeval_result *get() const noexcept { return result_.get(); }

  private:
    ddpeval_coverage c_coverage() const {
        ddpeval_coverage counts{};
        counts.size = sizeof counts;
        detail::call(ddpeval_result_coverage, get(), &counts);
        return counts;
    }

    std::shared_ptr<ddpeval_result> result_;
};

/// The paired difference b - a of two evaluations of the same samples, which both had the option `interval`.
inline Result compare(const Result &a, const Result &b) {
    ddpeval_result *difference = nullptr;
    detail::call(ddpeval_result_compare, a.get(), b.get(), &difference);
    return Result(difference);
}

} // namespace v1_1
} // namespace v1
} // namespace ddpeval
