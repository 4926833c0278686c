#pragma once

#include "kernels/sort.hpp"
#include "metrics/detection/detection_scan.hpp"

namespace ddpeval {

constexpr std::size_t recall_levels = 101;

/// How many sums of interpolated precisions a class has: one for each size over all thresholds, and then one for each
/// threshold that is shown.
inline std::size_t precision_kinds(const MatchRule &rule) { return sizes + rule.shown.size(); }

struct MatchFields : Layout {
    CountField inverted = count("inverted"); ///< Predicted boxes of negative width or height.
    CountField empty = count("empty");       ///< Objects whose masks have no pixel.
    MaximumField largest_label = maximum("largest_label");
    CountField objects = count("objects"); ///< To be found. Element: label * sizes + size.
    RowsField detections = rows<MatchedDetection>("detections", Role::keyed); ///< By label.

    CountField found = count("found", Role::derived); ///< Like `objects`, summed over the thresholds.
    /// The same for any size, with no more detections than one of `max_detections`. Element: label * caps + cap.
    CountField found_within = count("found_within", Role::derived);
    /// At all recall levels. Element: label * precision_kinds + kind.
    SumField precisions = sum("precisions", Role::derived);
};
inline constexpr MatchFields match_fields;

/// The places of one class's verdicts, as the rows' values, best first.
Array<KeyValue> ranking_of(std::span<const MatchedDetection> verdicts);

/// Each class's detections meet on one rank, and the ranks work through their classes side by side.
class MatchFold final : public FoldOf<MatchedImages> {
  public:
    explicit MatchFold(const DetectionOptions *options) : FoldOf(match_fields), config(options) {}

    void add_runs(std::span<const RecordRun> runs, State &state) const override;
    void settle(State &state, Exchange &exchange) const override;
    [[nodiscard]] std::size_t elements() const override { return most_classes() * sizes; }
    [[nodiscard]] bool rows_are_valid(const State &state) const override;

    const DetectionOptions *const config;

  private:
    [[nodiscard]] std::int64_t most_classes() const { return config->num_classes.value_or(limits::classes); }
    void add_records(const MatchedImages &records, Samples samples, State &state) const override;
    void count_found(std::size_t label, std::span<const MatchedDetection> detections, State &derived) const;
};

} // namespace ddpeval
