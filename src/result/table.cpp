#include "result/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/text.hpp"

namespace ddpeval {
namespace {

using TextRow = std::vector<std::string>;
using TextGrid = std::vector<TextRow>;

constexpr std::int64_t widest_matrix = 32;
constexpr std::int64_t most_groups = 50;

std::string format(double value) {
    if (!std::isfinite(value)) {
        return cat(value);
    }
    const bool plain = value == 0 || (std::fabs(value) >= 1e-3 && std::fabs(value) < 1e9);
    std::array<char, 32> digits{};
    const auto style = plain ? std::chars_format::fixed : std::chars_format::scientific;
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value, style, 4).ptr};
}

/// Empty past the end, as the entries of a result from JSON need not fit each other.
std::string cell(const Tensor &tensor, std::int64_t flat) {
    if (flat >= tensor.count()) {
        return {};
    }
    return visit(tensor.dtype, [&]<class T>(T) {
        const auto value = load<T>(tensor.data + flat * sizeof(T));
        return is_float(tensor.dtype) ? format(static_cast<double>(value)) : cat(value);
    });
}

std::size_t width_of(std::string_view text) {
    return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

/// The first column is set left and the others right. An empty line follows.
void print(TextGrid grid, std::string &text) {
    for (TextRow &row : grid) {
        std::ranges::transform(row, row.begin(), printable);
    }
    std::vector<std::size_t> widths;
    for (const TextRow &row : grid) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], width_of(row[column]));
        }
    }
    for (const TextRow &row : grid) {
        std::string line;
        for (std::size_t column = 0; column < row.size(); ++column) {
            const std::string fill(widths[column] - width_of(row[column]), ' ');
            line += column == 0 ? row[column] + fill : cat("  ", fill, row[column]);
        }
        text += cat(line.substr(0, line.find_last_not_of(' ') + 1), '\n');
    }
    text += grid.empty() ? "" : "\n";
}

/// Lays out the entries section by section, each taking those that it can show.
class Table {
  public:
    Table(const Result &result, std::span<const std::string> class_names) : result_(&result), names_(class_names) {}

    std::string text() {
        for (const Entry &entry : result_->entries) {
            note_interval(entry);
        }
        for (const Entry &entry : result_->entries) {
            if (entry.metric == "classification_report" && entry.name.ends_with(".support") &&
                entry.kind == DDPEVAL_KIND_PER_CLASS) {
                add_report(entry.name.substr(0, entry.name.rfind('.') + 1));
            }
        }
        for (const Entry &entry : result_->entries) {
            if (entry.kind == DDPEVAL_KIND_PER_CLASS && !shown_.contains(&entry)) {
                add_classes(entry.tensor.view.shape[0]);
            } else if (entry.kind == DDPEVAL_KIND_MATRIX && entry.tensor.view.shape[1] <= widest_matrix) {
                add_matrix(entry);
            } else if ((entry.kind == DDPEVAL_KIND_ROWS || entry.kind == DDPEVAL_KIND_TEXT) &&
                       entry.name.ends_with(".groups") && entry.metric != "gather") {
                add_groups(entry);
            } else if (entry.name.ends_with(".highest") || entry.name.ends_with(".lowest")) {
                add_extremes(entry);
            }
        }
        add_rest();
        add_footer();
        return std::move(text_);
    }

  private:
    struct Parts {
        const Entry *low;
        const Entry *high;
        const Entry *p_value; ///< Only in a comparison.
    };

    [[nodiscard]] std::string class_name(std::int64_t index) const {
        return index < std::ssize(names_) ? names_[index] : cat(index);
    }

    [[nodiscard]] const Entry *find(const std::string &name) const {
        const auto found = std::ranges::find(result_->entries, name, &Entry::name);
        return found != result_->entries.end() ? &*found : nullptr;
    }

    const Entry *take(const std::string &name) {
        const Entry *found = find(name);
        return found != nullptr ? *shown_.insert(found).first : nullptr;
    }

    /// The entries of an interval are shown in the cells of the one that they belong to.
    void note_interval(const Entry &entry) {
        const auto part = [&](std::string_view name) {
            const Entry *found = find(cat(entry.name, '.', name));
            return found != nullptr && found->kind == entry.kind ? found : nullptr;
        };
        const Parts parts{part("low"), part("high"), part("p_value")};
        if (const Entry *error = part("stderr"); error != nullptr && parts.low != nullptr && parts.high != nullptr) {
            shown_.insert({parts.low, parts.high, error, parts.p_value});
            intervals_[&entry] = parts;
        }
    }

    [[nodiscard]] std::string value_cell(const Entry &entry, std::int64_t flat) const {
        std::string text = cell(entry.tensor.view, flat);
        if (const auto found = intervals_.find(&entry); found != intervals_.end()) {
            const auto [low, high, p_value] = found->second;
            text += cat(" [", cell(low->tensor.view, flat), ", ", cell(high->tensor.view, flat), ']');
            if (p_value != nullptr) {
                const Tensor &values = p_value->tensor.view;
                const bool tiny = flat < values.count() && values.dtype == DType::float64 &&
                                  load<double>(values.data + flat * sizeof(double)) < 1e-3;
                text += tiny ? "  p < 0.0010" : "  p = " + cell(values, flat);
            }
        }
        return text;
    }

    void add_report(const std::string &prefix) {
        const std::string label = prefix.substr(0, prefix.size() - 1);
        const TextRow heading{label != "classification_report" ? label : "", "precision", "recall", "f1", "support"};
        const Tensor &support = take(prefix + "support")->tensor.view;
        const auto figure = [&](const std::string &part, std::int64_t index) {
            const Entry *entry = take(prefix + part);
            return entry != nullptr ? value_cell(*entry, index) : "";
        };
        TextGrid grid{heading};
        double sum = 0;
        for (std::int64_t index = 0; index < support.shape[0]; ++index) {
            grid.push_back({class_name(index), figure("precision", index), figure("recall", index), figure("f1", index),
                            cell(support, index)});
            sum += visit(support.dtype,
                         [&]<class T>(T) { return static_cast<double>(load<T>(support.select(0, index).data)); });
        }
        const std::string total = is_float(support.dtype) ? format(sum) : cat(std::llround(sum));
        grid.emplace_back();
        if (take(prefix + "accuracy") != nullptr) {
            grid.push_back({"accuracy", "", "", figure("accuracy", 0), total});
        }
        for (const std::string average : {"micro", "macro", "weighted"}) {
            if (take(prefix + average + ".f1") != nullptr) {
                grid.push_back({average + " avg", figure(average + ".precision", 0), figure(average + ".recall", 0),
                                figure(average + ".f1", 0), total});
            }
        }
        print(grid, text_);
    }

    /// All vectors of one length side by side. A support that repeats the one before is left out.
    void add_classes(std::int64_t length) {
        TextGrid grid(length + 1);
        grid[0].emplace_back("class");
        for (std::int64_t index = 0; index < length; ++index) {
            grid[index + 1].push_back(class_name(index));
        }
        const Entry *support = nullptr;
        const auto add_column = [&](const std::string &heading, const Entry &entry) {
            grid[0].push_back(heading);
            for (std::int64_t index = 0; index < length; ++index) {
                grid[index + 1].push_back(value_cell(entry, index));
            }
        };
        for (const Entry &entry : result_->entries) {
            if (entry.kind != DDPEVAL_KIND_PER_CLASS || entry.tensor.view.shape[0] != length ||
                !shown_.insert(&entry).second) {
                continue;
            }
            if (entry.name.ends_with(".support") && (support == nullptr || same_bytes(*support, entry))) {
                support = &entry;
            } else {
                add_column(entry.name, entry);
            }
        }
        if (support != nullptr) {
            add_column("support", *support);
        }
        print(grid, text_);
    }

    static bool same_bytes(const Entry &a, const Entry &b) {
        const auto first = a.tensor.memory.bytes();
        const auto second = b.tensor.memory.bytes();
        return std::equal(first.begin(), first.end(), second.begin(), second.end());
    }

    void add_matrix(const Entry &entry) {
        shown_.insert(&entry);
        const Tensor &matrix = entry.tensor.view;
        TextGrid grid{{"true \\ predicted"}};
        for (std::int64_t column = 0; column < matrix.shape[1]; ++column) {
            grid[0].push_back(matrix.shape[0] == matrix.shape[1] ? class_name(column) : cat(column));
        }
        for (std::int64_t row = 0; row < matrix.shape[0]; ++row) {
            grid.push_back({class_name(row)});
            const std::int64_t cells = matrix.count(1);
            for (std::int64_t column = 0; column < cells; ++column) {
                grid.back().push_back(cell(matrix, row * cells + column));
            }
        }
        if (matrix.ndim == 3) {
            grid[0] = {"class", "tn", "fp", "fn", "tp"};
        }
        text_ += printable(entry.name) + '\n';
        print(grid, text_);
    }

    static std::int64_t key_count(const Entry &keys) {
        return keys.kind == DDPEVAL_KIND_TEXT ? std::ssize(keys.strings()) : keys.tensor.view.count();
    }

    /// A column of the first keys.
    static TextGrid key_column(const std::string &heading, const Entry &keys) {
        const bool is_text = keys.kind == DDPEVAL_KIND_TEXT;
        const std::vector<std::string_view> names = is_text ? keys.strings() : std::vector<std::string_view>();
        TextGrid grid{{heading}};
        for (std::int64_t index = 0, count = std::min(key_count(keys), most_groups); index < count; ++index) {
            grid.push_back({is_text ? std::string(names[index]) : cell(keys.tensor.view, index)});
        }
        return grid;
    }

    void add_values(const std::string &heading, const Entry &values, TextGrid &grid) const {
        grid[0].push_back(heading);
        for (std::int64_t index = 0; index + 1 < std::ssize(grid); ++index) {
            grid[index + 1].push_back(value_cell(values, index));
        }
    }

    void print_keyed(TextGrid grid, const Entry &keys) {
        if (const std::int64_t count = key_count(keys); count > most_groups) {
            grid.push_back({cat("and ", count - most_groups, " more")});
        }
        print(grid[0].size() > 1 ? grid : TextGrid(), text_);
    }

    void add_extremes(const Entry &values) {
        if (const Entry *keys = find(values.name + ".ids"); keys != nullptr && values.metric != "gather") {
            shown_.insert({keys, &values});
            TextGrid grid = key_column("id", *keys);
            add_values(values.name, values, grid);
            print_keyed(std::move(grid), *keys);
        }
    }

    void add_groups(const Entry &keys) {
        const std::string label = keys.name.substr(0, keys.name.rfind('.'));
        TextGrid grid = key_column("group", keys);
        for (const Entry &entry : result_->entries) {
            if (!entry.name.starts_with(label + '.') || !entry.name.ends_with(".by_group")) {
                continue;
            }
            const Entry *overall = find(entry.name.substr(0, entry.name.rfind('.')));
            if (overall != nullptr && overall->kind == DDPEVAL_KIND_SCALAR) {
                shown_.insert({&keys, &entry});
                add_values(overall->name, entry, grid);
            }
        }
        print_keyed(std::move(grid), keys);
    }

    /// Scalars, and only the type and shape of what is too long to print.
    void add_rest() {
        TextGrid grid;
        for (const Entry &entry : result_->entries) {
            const Tensor &tensor = entry.tensor.view;
            if (!shown_.contains(&entry)) {
                grid.push_back({entry.name, entry.kind == DDPEVAL_KIND_SCALAR ? value_cell(entry, 0)
                                            : entry.kind == DDPEVAL_KIND_TEXT
                                                ? counted(std::ssize(entry.strings()), "string")
                                                : cat(name_of(tensor.dtype), ' ', describe(tensor.dims()))});
            }
        }
        print(grid, text_);
    }

    void add_footer() {
        const Coverage &coverage = result_->coverage;
        if (!coverage.per_rank.empty()) {
            text_ +=
                cat(counted(coverage.samples, "sample"), " on ", counted(std::ssize(coverage.per_rank), "rank"),
                    coverage.duplicates != 0 ? cat(", ", counted(coverage.duplicates, "duplicate"), " dropped") : "",
                    coverage.missing != 0 ? cat(", ", coverage.missing, " missing") : "",
                    coverage.checked.value_or(true) ? "" : ", coverage not checked (no dataset_size)", '\n');
        }
        for (const std::string &warning : result_->warnings) {
            text_ += cat("warning: ", printable(warning), '\n');
        }
    }

    const Result *result_;
    std::span<const std::string> names_;
    std::set<const Entry *> shown_;
    std::map<const Entry *, Parts> intervals_;
    std::string text_;
};

} // namespace

std::string to_table(const Result &result, std::span<const std::string> class_names) {
    return Table(result, class_names).text();
}

} // namespace ddpeval
