#include "metrics/harness.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "kernels/multiplicities.hpp"
#include "result/json.hpp"

namespace ddpeval::testing {
namespace {

constexpr int groups = 3;

enum class Identity : std::uint8_t { none, ids, dealt };

/// A sample as one rank is given it.
struct Slot {
    std::size_t index;
    bool masked = false;
};

double group_of(std::size_t index) { return static_cast<double>(index * 7 % 11 % groups) * 1000 - 1000; }

Dataset generate(const Check &check, Random &random) {
    Dataset data(check.samples);
    for (Sample &sample : data) {
        sample = check.sample(random);
        for (const InputForm &form : check.inputs) {
            for (double &value : sample.at(form.name)) {
                std::array<std::byte, sizeof value> element{};
                store(value, form.dtype, element.data());
                value = visit(form.dtype,
                              [&]<class T>(T) { return static_cast<double>(ddpeval::load<T>(element.data())); });
            }
        }
    }
    return data;
}

/// One way to run a check.
class Trial {
  public:
    Trial(const Check &check, const Dataset &data, std::string_view option) : check_(&check), data_(&data) {
        const std::string &text = check.metric;
        metric_ = option.empty()       ? cat("m=", text)
                  : text.back() == ')' ? cat("m=", text.substr(0, text.size() - 1), ", ", option, ')')
                                       : cat("m=", text, '(', option, ')');
        grouped_ = option.ends_with("cohort");
        keyed_ = option.starts_with("interval");
    }

    [[nodiscard]] Outcome plain() const {
        std::vector<Slot> slots(data_->size());
        for (std::size_t i = 0; i < slots.size(); ++i) {
            slots[i].index = i;
        }
        return evaluate(configure(metric_.c_str()),
                        {{batch(slots, keyed_ ? Identity::ids : Identity::none, false, nullptr)}});
    }

    Outcome scattered(int ranks, int threads, Identity identity, Random &random) const {
        identity = keyed_ && identity == Identity::none ? Identity::ids : identity;
        ddpeval_config config = configure(metric_.c_str(), nullptr, std::ssize(*data_));
        config.threads = threads;
        config.shard_block = identity == Identity::dealt ? 1 + static_cast<std::int64_t>(random() % 4) : 0;
        const bool own_mask = data_->front().contains("mask");
        const bool masks = identity != Identity::dealt && !own_mask && random() % 2 == 0;
        std::vector<Shard> shards;
        for (std::vector<Slot> &slots : split(ranks, identity, config.shard_block, random)) {
            for (std::size_t extra = masks ? random() % 3 : 0; extra > 0; --extra) {
                slots.insert(slots.begin() + random() % (slots.size() + 1), {random() % data_->size(), true});
            }
            Shard &shard = shards.emplace_back();
            for (std::span<const Slot> rest = slots; !rest.empty();) {
                const std::size_t size = std::min<std::size_t>(rest.size(), random() % (data_->size() / 4 + 2));
                shard.push_back(batch(rest.first(size), identity, masks, &random));
                rest = rest.subspan(size);
            }
        }
        return evaluate(config, shards);
    }

  private:
    /// Without ids, gathered rows come by rank or as dealt, so those two splits keep the order.
    std::vector<std::vector<Slot>> split(int ranks, Identity identity, std::size_t block, Random &random) const {
        const std::size_t count = data_->size();
        std::vector<std::vector<Slot>> shards(ranks);
        if (identity == Identity::dealt) {
            const std::size_t round = block * ranks;
            for (std::size_t place = 0; place < (count + round - 1) / round * round; ++place) {
                shards[place / block % ranks].push_back({place % count});
            }
            return shards;
        }
        std::vector<std::size_t> order(count);
        std::iota(order.begin(), order.end(), 0);
        if (identity == Identity::ids) {
            for (std::size_t copies = random() % 9; copies > 0; --copies) {
                order.push_back(random() % count);
            }
            std::shuffle(order.begin(), order.end(), random);
        }
        std::vector<std::size_t> cuts(ranks - 1);
        std::generate(cuts.begin(), cuts.end(), [&] { return random() % 8 * order.size() / 7; });
        std::sort(cuts.begin(), cuts.end());
        for (std::size_t i = 0; i < order.size(); ++i) {
            shards[std::upper_bound(cuts.begin(), cuts.end(), i) - cuts.begin()].push_back({order[i]});
        }
        return shards;
    }

    Inputs batch(std::span<const Slot> slots, Identity identity, bool masks, Random *random) const {
        Inputs inputs;
        for (const InputForm &form : check_->inputs) {
            const bool is_ragged = !form.shape.empty() && form.shape[0] == ragged;
            Lengths shape{std::ssize(slots)};
            shape.insert(shape.end(), form.shape.begin() + (is_ragged ? 1 : 0), form.shape.end());
            const std::int64_t row = std::accumulate(shape.begin() + 1, shape.end(), 1, std::multiplies());
            Numbers values;
            Numbers offsets{0};
            for (const Slot &slot : slots) {
                for (const double value : (*data_)[slot.index].at(form.name)) {
                    values.push_back(!slot.masked ? value : is_float(form.dtype) ? NAN : 99);
                }
                offsets.push_back(static_cast<double>(values.size()) / static_cast<double>(row));
            }
            shape[0] = static_cast<std::int64_t>(offsets.back());
            inputs.emplace_back(form.name, form.dtype, values, shape, random);
            if (is_ragged) {
                inputs.emplace_back(form.name + ".offsets", DType::int32, offsets, Lengths(), random);
            }
        }
        const auto add = [&](bool wanted, const char *name, DType dtype, const auto &value_of) {
            Numbers values(slots.size());
            std::transform(slots.begin(), slots.end(), values.begin(), value_of);
            if (wanted) {
                inputs.emplace_back(name, dtype, values, Lengths(), random);
            }
        };
        // Ids are dense for an even number of samples, and far apart for an odd one.
        const double spacing = keyed_ || data_->size() % 2 == 0 ? 1 : 1e9;
        add(identity == Identity::ids, "id", DType::int64,
            [&](Slot slot) { return spacing * static_cast<double>(slot.index); });
        add(masks, "mask", DType::boolean, [](Slot slot) { return slot.masked ? 0.0 : 1.0; });
        add(grouped_, "cohort", DType::int16, [](Slot slot) { return group_of(slot.index); });
        return inputs;
    }

    const Check *check_;
    const Dataset *data_;
    std::string metric_;
    bool grouped_;
    bool keyed_; ///< A sample's id is always its index.
};

std::string entry_name(const std::string &part) { return part.empty() ? "m" : "m." + part; }

std::string compare(const Outcome &outcome, const Expected &expected, double tolerance) {
    if (outcome.error.status != DDPEVAL_OK) {
        return outcome.error.message;
    }
    for (const auto &[part, wanted] : expected) {
        const auto close = [&](double a, double b) {
            return a == b || (std::isnan(a) && std::isnan(b)) ||
                   (std::isfinite(b) && std::fabs(a - b) <= tolerance * std::max(1.0, std::fabs(b)));
        };
        const Numbers found = outcome.all(entry_name(part));
        if (!std::equal(found.begin(), found.end(), wanted.begin(), wanted.end(), close)) {
            return cat(entry_name(part), " is [", clipped(join(found), 400), "], but the reference gives [",
                       clipped(join(wanted), 400), ']');
        }
    }
    return expected.empty() ? "the reference expects nothing" : "";
}

std::string verify_trial(const Trial &trial, const Expected &expected, double tolerance, std::span<const int> worlds,
                         Random &random) {
    const Outcome plain = trial.plain();
    if (std::string problem = compare(plain, expected, tolerance); !problem.empty()) {
        return problem;
    }
    auto turn = random();
    for (const int ranks : worlds) {
        const auto identity = static_cast<Identity>(turn++ % 3);
        const int threads = ranks == 1 ? 3 : ranks == 2 ? 2 : 1;
        const Outcome other = trial.scattered(ranks, threads, identity, random);
        const std::string where = cat("on ", ranks, " ranks of ", threads, " threads with ",
                                      std::array{"no ids", "ids", "shard_block"}[(turn - 1) % 3]);
        for (const auto &[name, value] : plain.entries) {
            if (const auto found = other.entries.find(name); found == other.entries.end() || found->second != value) {
                return cat(where, ' ', name, " is [", clipped(join(other.all(name)), 400), "], not [",
                           clipped(join(value.numbers), 400), "] ", other.error.message);
            }
        }
        if (other.warnings != plain.warnings) {
            return cat(where, " the warnings are: ", join(other.warnings), "; not: ", join(plain.warnings));
        }
    }
    return {};
}

std::vector<Dataset> split_by_group(const Dataset &data) {
    std::vector<Dataset> parts(groups);
    for (std::size_t i = 0; i < data.size(); ++i) {
        parts[static_cast<std::size_t>(group_of(i) / 1000 + 1)].push_back(data[i]);
    }
    return parts;
}

Expected stacked(const Check &check, const Dataset &data) {
    Expected expected = check.reference(data);
    expected["groups"] = {-1000, 0, 1000};
    for (const Dataset &group : split_by_group(data)) {
        for (const auto &[part, numbers] : check.reference(group)) {
            Numbers &all = expected[part.empty() ? "by_group" : part + ".by_group"];
            all.insert(all.end(), numbers.begin(), numbers.end());
        }
    }
    return expected;
}

Expected averaged(const Check &check, const std::vector<Dataset> &units) {
    long double total = 0;
    long double count = 0;
    for (const Dataset &unit : units) {
        if (const double value = check.reference(unit).at("").at(0); !std::isnan(value)) {
            total += value;
            ++count;
        }
    }
    return {{"", {static_cast<double>(total / count)}}};
}

/// The first resamples must be what the reference makes of the samples, each repeated as often as its bucket was drawn.
std::string compare_resamples(const Check &check, const Dataset &data, const Outcome &outcome, std::size_t resamples) {
    const Multiplicities multiplicities(0, resamples);
    const Result result = from_json(outcome.json);
    for (const std::size_t resample : {std::size_t{0}, resamples - 1}) {
        Dataset drawn;
        for (std::size_t i = 0; i < data.size(); ++i) {
            // A ranking metric's unit is the query, of which each copy is one of its own.
            const bool in_query = data[i].contains("group");
            const std::uint64_t unit = in_query ? std::llround(data[i].at("group")[0]) : i;
            for (int copy = multiplicities.of(hash_combine(unit, 0) % bucket_count)[resample]; copy > 0; --copy) {
                drawn.push_back(data[i]);
                drawn.back()["copy_of"] = {static_cast<double>(i)};
                if (in_query) {
                    drawn.back()["group"][0] += 0.01 * copy;
                }
            }
        }
        const double scale = static_cast<double>(data.size()) / static_cast<double>(drawn.size());
        Outcome found;
        Expected expected;
        for (const auto &[part, wanted] : check.reference(drawn)) {
            const Entry &entry = result.find(entry_name(part));
            for (std::size_t i = 0; entry.replicates && i < wanted.size(); ++i) {
                found.entries[entry.name].numbers.push_back(entry.replicates->as<double>()[i * resamples + resample]);
                expected[part].push_back(wanted[i] * (entry.metric == "sum" ? scale : 1));
            }
        }
        if (const std::string problem = compare(found, expected, std::max(check.tolerance, 1e-9)); !problem.empty()) {
            return cat("in resample ", resample, ' ', problem);
        }
    }
    return {};
}

} // namespace

std::string verify_intervals(const Check &check, Random &random) {
    constexpr std::size_t resamples = Multiplicities::block + 6; // For two ranks to share.
    const std::string options = cat("interval=0.9, resamples=", resamples);
    const Dataset data = generate(check, random);
    const std::string name = check.metric.substr(0, check.metric.find('('));
    const Outcome plain = Trial(check, data, options).plain();
    const bool is_extreme = name == "min" || name == "max" || check.metric.find("q=[0,") != std::string::npos;
    if (is_extreme || name == "gather" || name == "fid" || name == "confusion_matrix" || name.ends_with("_curve")) {
        return plain.says("interval= has no meaning") ? "" : cat(check.metric, " takes an interval");
    }
    const auto attempt = [&](std::string_view more, const Expected &expected, std::initializer_list<int> worlds) {
        return verify_trial(Trial(check, data, cat(options, more)), expected, check.tolerance, worlds, random);
    };
    std::string problems = attempt("", check.reference(data), {2, 8});
    // The resamples of the whole AUROC are linearised, and have a test of their own.
    const bool is_linearised = name == "auroc" && check.metric.find("max_fpr") == std::string::npos;
    problems += is_linearised || !problems.empty() ? "" : compare_resamples(check, data, plain, resamples);
    problems += check.by_group ? attempt(", by=cohort", stacked(check, data), {3}) : "";
    problems += check.per_unit ? attempt(", per=cohort", averaged(check, split_by_group(data)), {2}) : "";
    return problems.empty() ? problems : cat(check.metric, " with intervals: ", problems, '\n');
}

std::string verify(const Check &check, Random &random) {
    const Dataset data = generate(check, random);
    const auto attempt = [&](std::string_view option, const Expected &expected, std::initializer_list<int> worlds) {
        const std::string problem = verify_trial(Trial(check, data, option), expected, check.tolerance, worlds, random);
        return problem.empty() ? problem : cat(check.metric, ' ', option, ": ", problem, '\n');
    };
    std::string problems = attempt("", check.reference(data), {1, 2, 3, 8, 11});
    if (check.by_group) {
        problems += attempt("by=cohort", stacked(check, data), {2, 3, 8});
    }
    if (check.per_unit) {
        std::vector<Dataset> singles;
        for (const Sample &sample : data) {
            singles.push_back({sample});
        }
        problems += attempt("per=sample", averaged(check, singles), {1, 2, 3});
        problems += attempt("per=cohort", averaged(check, split_by_group(data)), {2, 3, 8});
    }
    return problems;
}

std::vector<Checks (*)()> &Registration::all() {
    static std::vector<Checks (*)()> makers;
    return makers;
}

Numbers column(const Dataset &data, const std::string &name) {
    Numbers all;
    for (const Sample &sample : data) {
        all.insert(all.end(), sample.at(name).begin(), sample.at(name).end());
    }
    return all;
}

} // namespace ddpeval::testing
