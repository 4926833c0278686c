#include "metrics/custom/from_rows.hpp"

#include <algorithm>

#include "metrics/custom/function.hpp"
#include "metrics/custom/row_scan.hpp"

namespace ddpeval {
namespace {

struct KeptSample {
    std::int64_t key;
    std::uint64_t bytes; ///< Of the field `inputs`.
};

constexpr struct RowFields : Layout {
    RowsField samples = rows<KeptSample>("samples", Role::keyed);
    RowsField inputs = rows<std::byte>("inputs"); ///< As the scan wrote them.
} row_fields;

struct OrderedSample {
    std::int64_t key;
    Reader inputs; ///< Moves on as they are joined one after the other.
};

/// Throws if the two fields don't fit.
std::vector<OrderedSample> samples_of(const State &state) {
    std::span<const std::byte> rest = state.list(row_fields.inputs).as<std::byte>();
    std::vector<OrderedSample> samples;
    for (const KeptSample &sample : state.list(row_fields.samples).as<KeptSample>()) {
        if (sample.bytes > rest.size()) {
            Reader::malformed();
        }
        samples.push_back({sample.key, Reader(rest.first(sample.bytes))});
        rest = rest.subspan(sample.bytes);
    }
    if (!rest.empty()) {
        Reader::malformed();
    }
    return samples;
}

class RowFold final : public FoldOf<RowRecords> {
  public:
    explicit RowFold(const RowScan *scan) : FoldOf(row_fields), config(scan) {}

    /// Moves all samples to the first rank.
    void settle(State &state, Exchange &exchange) const override {
        if (exchange.size() == 1) {
            return;
        }
        const std::size_t held = state.row_bytes();
        State all;
        all.count(0) = static_cast<std::int64_t>(held);
        exchange.sum(all);
        exchange.budget().give_back(held);
        exchange.budget().take(exchange.rank() == 0 ? all.count(0) : 0);
        for (const RowsField field : {row_fields.samples, row_fields.inputs}) {
            for (Buffer &part : exchange.gather(Buffer(state.list(field).take()), 0)) {
                state.list(field).append<std::byte>(std::exchange(part, {}).bytes());
            }
        }
    }

    [[nodiscard]] bool rows_are_valid(const State &state) const override {
        try {
            return std::ranges::all_of(samples_of(state), [&](OrderedSample sample) {
                for (std::size_t input = 0; input < config->config.inputs.size(); ++input) {
                    (void)config->next(input, sample.inputs);
                }
                return sample.inputs.done();
            });
        } catch (const Error &) {
            return false;
        }
    }

    const RowScan *const config;

  private:
    void add_records(const RowRecords &records, Samples samples, State &state) const override {
        const Array<std::size_t> &starts = records.starts;
        for (std::int64_t i = samples.begin; i < samples.end; ++i) {
            if (starts[i + 1] != starts[i]) {
                state.list(row_fields.samples).push_back(KeptSample{samples.order[i], starts[i + 1] - starts[i]});
            }
        }
        const std::size_t first = starts[samples.begin];
        state.list(row_fields.inputs).append(records.written.written().subspan(first, starts[samples.end] - first));
    }
};

/// The shape of the samples' rows end to end; none if their rows differ in shape.
std::optional<std::vector<std::int64_t>> joined_shape(const RowScan &scan, std::size_t input,
                                                      std::span<const OrderedSample> samples) {
    std::vector<std::int64_t> shape;
    for (OrderedSample sample : samples) {
        const SampleRows own = scan.next(input, sample.inputs);
        if (shape.empty() || (shape[0] == 0 && own.rows != 0)) {
            shape.assign(1, 0);
            shape.insert(shape.end(), own.row_shape().begin(), own.row_shape().end());
        }
        if (own.rows != 0 && !std::ranges::equal(own.row_shape(), Shape(shape).subspan(1))) {
            return std::nullopt;
        }
        shape[0] = std::min(shape[0] + own.rows, limits::elements + 1);
    }
    return shape;
}

/// Rows that differ in shape go as their elements, with each sample's offset and shape. Padding them would change a
/// figure without a word.
void join_input(const RowScan &scan, std::size_t input, std::span<OrderedSample> samples, Arguments &arguments) {
    const std::string &name = scan.config.inputs[input].name;
    const DType dtype = scan.dtype(input);
    const std::optional<std::vector<std::int64_t>> shape = joined_shape(scan, input, samples);
    const bool has_offsets = !shape || (scan.ragged(input) && !scan.picks_items());
    Array<std::byte> elements;
    elements.reserve(shape ? OwnedTensor::bytes_for(dtype, *shape) : 0);
    std::vector<std::int64_t> offsets{0};
    Array<std::int64_t> shapes;
    for (OrderedSample &sample : samples) {
        const SampleRows own = scan.next(input, sample.inputs);
        elements.append(own.elements);
        if (has_offsets) {
            offsets.push_back(shape ? offsets.back() + own.rows
                                    : static_cast<std::int64_t>(elements.size() / size_of(dtype)));
        }
        if (!shape) {
            shapes.append(Shape(&own.rows, scan.ragged(input) || scan.picks_items() ? 1 : 0));
            shapes.append(own.row_shape());
        }
    }
    arguments.add(name, {Buffer(std::move(elements)), dtype, shape ? Shape(*shape) : Shape(offsets).last(1)},
                  scan.text(input));
    if (has_offsets) {
        arguments.add_last(name + ".offsets", OwnedTensor::vector(offsets));
    }
    if (!shape) {
        const std::array<std::int64_t, 2> table{std::ssize(samples), std::ssize(shapes) / std::ssize(samples)};
        arguments.add_last(name + ".shapes", {Buffer(std::move(shapes)), DType::int64, table});
    }
}

class FunctionOfRows final : public FunctionMetric {
  public:
    FunctionOfRows(MetricBuilder &builder, RowScan &rows, const CustomMetric &custom)
        : FunctionMetric(rows, builder.fold<RowFold>(&rows), custom, builder.label()), rows_(&rows) {}

  private:
    [[nodiscard]] std::optional<Arguments> arguments(const State &state, MemoryBudget &budget) const override {
        budget.check(state.row_bytes() + state.list(row_fields.samples).bytes());
        std::vector<OrderedSample> samples = samples_of(state);
        if (samples.empty()) {
            return std::nullopt;
        }
        std::ranges::sort(samples, {}, &OrderedSample::key);
        Arguments joined;
        for (std::size_t input = 0; input < rows_->config.inputs.size(); ++input) {
            join_input(*rows_, input, samples, joined);
        }
        return joined;
    }

    const RowScan *rows_;
};

} // namespace

std::unique_ptr<Metric> make_from_rows(MetricBuilder &builder, const CustomMetric &custom) {
    const Input mask = (custom.takes("weight") ? builder.mask_alone() : builder.unweighted()).mask;
    RowScan::Config config{.inputs = {}, .mask = mask, .applies_mask = !custom.takes(mask.name)};
    for (const std::string &name : custom.inputs) {
        config.inputs.push_back(builder.named_input(name, true));
    }
    return std::make_unique<FunctionOfRows>(builder, builder.scan<RowScan>(config), custom);
}

} // namespace ddpeval
