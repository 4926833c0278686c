#include <algorithm>
#include <cmath>

#include "metrics/classification/outcome_scan.hpp"
#include "metrics/definition/mass_unit.hpp"

namespace ddpeval {
namespace {

/// Where a cell's mass is. A matrix grows by shells, so that this doesn't depend on the number of classes. A multilabel
/// task has a 2 x 2 matrix in each column.
std::size_t cell(std::int64_t column, std::int64_t target, std::int64_t predicted) {
    return 4 * column + (target >= predicted ? target * target + predicted : predicted * (predicted + 1) + 1 + target);
}

/// Where a cell is in the row-major matrix, or matrices of side 2.
std::size_t place_of(std::size_t cell, std::size_t side) {
    const std::size_t within = cell % (side * side);
    const auto shell = static_cast<std::size_t>(std::sqrt(static_cast<double>(within)));
    const std::size_t along = within - shell * shell;
    return cell - within + (along <= shell ? shell * side + along : (along - shell - 1) * side + shell);
}

constexpr struct MatrixFields : Layout {
    MassField cells = mass("cells");
} matrix_fields;

class MatrixFold final : public FoldOf<Outcomes>, public DeviceFold {
  public:
    explicit MatrixFold(const OutcomeScan *scan) : FoldOf(matrix_fields), config(scan) {}

    [[nodiscard]] std::size_t elements() const override {
        return config->classes() * (config->task() == Task::multilabel ? 4 : config->classes());
    }

    const OutcomeScan *const config;

  private:
    [[nodiscard]] std::vector<Total> totals() const override { return {{matrix_fields.cells, {.by = cuda::By::cell}}}; }

    void add_records(const Outcomes &outcomes, Samples samples, State &state) const override {
        outcomes.for_each_pair(samples, [&](const Pair &pair) {
            pair.mass.add_to(state, matrix_fields.cells, cell(pair.column, pair.target, pair.predicted));
        });
    }
};

/// What the cells are divided by: nothing, or the total of their row, their column or their matrix.
enum class Normalize : std::uint8_t { none, target, prediction, all };

void normalize(std::span<double> matrix, std::size_t side, Normalize by) {
    const auto line = [&](std::size_t at) {
        return by == Normalize::target ? at / side : by == Normalize::prediction ? at % side : 0;
    };
    std::vector<double> totals(side);
    for (std::size_t at = 0; at < matrix.size(); ++at) {
        totals[line(at)] += matrix[at];
    }
    for (std::size_t at = 0; at < matrix.size(); ++at) {
        matrix[at] = matrix[at] != 0 ? matrix[at] / totals[line(at)] : 0;
    }
}

class ConfusionMatrix final : public Metric {
  public:
    ConfusionMatrix(MetricBuilder &builder, OutcomeScan &outcomes)
        : Metric(outcomes, builder.fold<MatrixFold>(&outcomes)), outcomes_(&outcomes),
          normalize_(builder.options.choice("normalize", {"none", "target", "prediction", "all"}, Normalize::none)) {}

    void compute(const State &state, Exchange &exchange, Report &report) const override {
        const bool multilabel = outcomes_->task() == Task::multilabel;
        const bool weighted = outcomes_->weighted();
        const std::int64_t columns = multilabel ? outcomes_->classes() : 1;
        const std::int64_t side = multilabel ? 2 : outcomes_->classes();
        const DType dtype = weighted || normalize_ != Normalize::none ? DType::float64 : DType::int64;
        check_matrix_classes(side);
        const std::array shape{columns, side, side};
        exchange.budget().check(OwnedTensor::bytes_for(dtype, shape));
        OwnedTensor result(dtype, Shape(shape).subspan(multilabel ? 0 : 1));
        std::ranges::fill(result.memory.bytes(), std::byte{});
        const std::vector<std::size_t> cells = state.elements(matrix_fields.cells.items);
        std::vector<double> greatest(columns);
        for (std::size_t i = 0; weighted && normalize_ != Normalize::none && i < cells.size(); ++i) {
            double &most = greatest[cells[i] / (side * side)];
            most = std::max(most, state.sum(matrix_fields.cells.weight, cells[i]).value());
        }
        for (const std::size_t filled : cells) {
            const MassUnit unit(greatest[filled / (side * side)]);
            const std::size_t at = place_of(filled, side);
            const std::int64_t count = state.count(matrix_fields.cells.items, filled);
            if (dtype == DType::int64) {
                result.memory.as<std::int64_t>()[at] = count;
            } else {
                result.memory.as<double>()[at] =
                    weighted ? unit.rounded(state.sum(matrix_fields.cells.weight, filled)) : static_cast<double>(count);
            }
        }
        for (std::int64_t column = 0; column < columns && normalize_ != Normalize::none; ++column) {
            normalize(result.memory.as<double>().subspan(column * side * side, side * side), side, normalize_);
        }
        report.tensor(DDPEVAL_KIND_MATRIX, std::move(result));
    }

  private:
    const OutcomeScan *outcomes_;
    Normalize normalize_;
};

} // namespace

std::unique_ptr<Metric> make_confusion_matrix(MetricBuilder &builder) {
    builder.forbid_per();
    const TaskOptions task = read_task_options(builder);
    OutcomeScan &scan = OutcomeScan::deciding(builder, task);
    if (task.task == Task::multiclass) {
        scan.needs.matrix = true;
        check_matrix_classes(task.num_classes.value_or(0));
    }
    return std::make_unique<ConfusionMatrix>(builder, scan);
}

} // namespace ddpeval
