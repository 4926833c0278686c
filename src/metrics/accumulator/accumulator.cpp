#include "metrics/accumulator/accumulator.hpp"

#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <system_error>

#include "base/threads.hpp"
#include "metrics/device/from_device.hpp"
#include "metrics/samples/checksummed_records.hpp"
#include "metrics/samples/target_checksum.hpp"

namespace ddpeval {
namespace {

/// A std::random_device takes longer to set up than a small batch to count.
std::uint64_t random_origin() {
    std::uint64_t origin = 0;
    while (getrandom(&origin, sizeof origin, 0) != sizeof origin) {
        if (errno != EINTR) {
            throw std::system_error(errno, std::generic_category(), "cannot get random bytes");
        }
    }
    return origin;
}

/// How many samples to scan and fold at a time, so that the folds find them in the cache. A part of long rows may be
/// larger, as a fold also has a cost for each class or column.
std::int64_t part_length(const Batch &batch) {
    // Threads need enough work to be worth waking.
    const std::size_t part_bytes = (threads_at_hand() > 1 ? 16 * threads_at_hand() : 1) << 20U;
    constexpr std::size_t most_bytes = std::size_t{8} << 20U;
    std::size_t enough_samples = 256;
    std::size_t bytes = 0;
    for (const std::optional<Field> &field : batch.fields) {
        bytes += field ? field->tensor.bytes() : 0;
        enough_samples = field && field->tensor.ndim > 2 ? 1 : enough_samples;
    }
    if (bytes <= part_bytes || batch.from_device) {
        return batch.samples;
    }
    const std::size_t each = bytes / batch.samples + 1;
    const auto fit = static_cast<std::int64_t>(
        std::max({part_bytes / each, std::min(enough_samples, most_bytes / each), std::size_t{1}}));
    const std::int64_t parts = std::max<std::int64_t>(batch.samples / fit, 1);
    return (batch.samples + parts - 1) / parts;
}

} // namespace

Accumulator::Accumulator(EvaluationSpec evaluated, int rank, int ranks, std::uint64_t memory_limit)
    : spec(std::move(evaluated)), plan(spec.metrics, spec.defaults, ranks, spec.custom),
      layout(spec.dataset.layout(rank, ranks)), budget(memory_limit), rank_(rank), ranks_(ranks),
      shown_keys_(plan->shown_keys()) {
    aggregations.reserve(plan->aggregations().size());
    for (const AggregationPlan &planned : plan->aggregations()) {
        aggregations.emplace_back(*plan, planned);
    }
    if (spec.dataset.implies_ids()) {
        plan->has_keys().note(1);
    }
}

void Accumulator::add(Batch batch) {
    if (batch.samples == 0) {
        return;
    }
    const SpareBlocks::InUse reusing(spare_blocks_);
    const bool has_keys = batch.has_ids() || spec.dataset.implies_ids();
    if (!has_keys && !plan->needs_keys().empty()) {
        bad_input(plan->needs_keys(), ", but the batch has no input \"id\"; pass one, or have the ",
                  "samples' indices serve: give begin first_index, shard_block or, in Python, the loader, which must "
                  "be a DataLoader that takes them in order");
    }
    plan->has_keys().note(has_keys ? 1 : 0);
    // The ids first, as other errors cite them.
    KeyColumn ids = batch.has_ids() ? plan->id().read(batch) : KeyColumn();
    const std::int64_t first = given;
    Array<SamplePriority> priorities = priorities_of(batch, plan->mask(), plan->other_masks());
    drop_padding(batch, priorities);
    if (batch.samples == 0) {
        return;
    }
    const Array<std::int64_t> implied =
        positions(first, plan->reads_ids() && has_keys && !batch.has_ids() ? batch.samples : 0);
    batch.positions = implied;
    if (!must_wait(batch, first + batch.samples - 1)) {
        fold_in_parts(batch, first, priorities);
        keep_texts(batch);
        if (spec.dataset.implies_ids()) {
            note_positions(first, priorities, batch.samples);
        }
        return;
    }
    Scanned scanned = Scanned::read(*plan, batch);
    keep_texts(batch);
    if (batch.has_ids()) {
        ids.low.resize(batch.samples);
        ids.high.resize(std::min(ids.high.size(), ids.low.size()));
        BatchIds known(std::move(ids), std::move(priorities));
        known.pieces = plan->has_pieces() ? plan->piece().read(batch).low : Array<std::int64_t>();
        known.checksums = checksums_of(batch, scanned);
        hold(std::move(scanned), std::move(known));
        return;
    }
    note_positions(first, priorities, batch.samples);
    hold(std::move(scanned), BatchIds({positions(first, batch.samples), {}}, std::move(priorities)));
}

bool Accumulator::must_wait(const Batch &batch, std::int64_t last) const {
    return batch.has_ids() || (spec.dataset.implies_ids() && layout.position(last) >= wait_from_);
}

bool Accumulator::has_padding(const Batch &batch, std::int64_t ahead) const {
    return given + ahead + batch.samples > spec.dataset.quota(rank_, ranks_);
}

bool Accumulator::folds_all_at_once(const Batch &batch, std::int64_t ahead) const {
    return !has_padding(batch, ahead) && !must_wait(batch, given + ahead + batch.samples - 1);
}

void Accumulator::drop_padding(Batch &batch, Array<SamplePriority> &priorities) {
    const std::int64_t real = std::clamp<std::int64_t>(spec.dataset.quota(rank_, ranks_) - given, 0, batch.samples);
    given += batch.samples;
    if (real < batch.samples) {
        samples.padding += priorities.empty()
                               ? batch.samples - real
                               : std::count(priorities.begin() + real, priorities.end(), SamplePriority::full);
        batch.truncate(real);
        priorities.resize(std::min<std::size_t>(priorities.size(), real));
    }
}

void Accumulator::note_positions(std::int64_t first, std::span<const SamplePriority> priorities, std::int64_t count) {
    plan->id().is_text->note(0);
    plan->id().is_unsigned->note(0);
    const Dataset &dataset = spec.dataset;
    if (!dataset.first_index || !dataset.size) {
        return;
    }
    for (std::int64_t i = std::max<std::int64_t>(*dataset.size - layout.position(first), 0); i < count; ++i) {
        if (priorities.empty() || priorities[i] == SamplePriority::full) {
            fail(DDPEVAL_BAD_COVERAGE, "this rank's sample ", first + i, " has the index ", layout.position(first + i),
                 " by first_index, but dataset_size is ", *dataset.size,
                 "; correct either, or mask padding with one flag for each sample");
        }
    }
}

Array<std::int64_t> Accumulator::positions(std::int64_t first, std::int64_t count) const {
    Array<std::int64_t> all(count);
    if (layout.block == layout.stride) {
        std::iota(all.begin(), all.end(), layout.position(first));
    } else {
        std::ranges::generate(all, [shard = layout, next = first]() mutable { return shard.position(next++); });
    }
    return all;
}

CopyCheck Accumulator::copy_check() const {
    return spec.dataset.allow_conflicts           ? CopyCheck::none
           : plan->shared().target_checks.empty() ? CopyCheck::magnitudes
                                                  : CopyCheck::targets;
}

Array<std::uint32_t> Accumulator::checksums_of(const Batch &batch, const Scanned &scanned) const {
    if (copy_check() == CopyCheck::none) {
        return {};
    }
    if (copy_check() == CopyCheck::targets) {
        Array<std::uint32_t> checksums = checksum_targets(batch, plan->shared().target_checks);
        for (const std::unique_ptr<Records> &records : scanned.records) {
            if (const auto *own = dynamic_cast<const ChecksummedRecords *>(records.get())) {
                own->add_checksums(checksums);
            }
        }
        return checksums;
    }
    Array<float> magnitudes(batch.samples);
    Array<std::uint32_t> bits;
    for (std::size_t scan = 0; scan < scanned.records.size() && bits.empty(); ++scan) {
        const Prescan *prescan = find_from_device(batch, &FromDevice::prescans, plan->shared().scans[scan].get());
        const bool on_device = prescan != nullptr && prescan->magnitudes;
        if (on_device) {
            prescan->magnitudes(magnitudes);
        }
        if (on_device || (scanned.records[scan] && scanned.records[scan]->magnitudes(magnitudes))) {
            std::memcpy(bits.extend(magnitudes.size()), magnitudes.data(), magnitudes.bytes());
        }
    }
    return bits;
}

void Accumulator::keep_texts(const Batch &batch) {
    for (const KeyInput &keys : shown_keys_) {
        if (const Field *field = batch.find(keys.input); field != nullptr && field->has_bytes()) {
            const std::size_t before = texts.bytes();
            texts.add(batch, keys.input);
            budget.change(before, texts.bytes());
        }
    }
}

void Accumulator::hold(Scanned scanned, BatchIds ids) {
    scanned.condense(*plan);
    budget.take(scanned.bytes() + ids.bytes());
    waiting.push_back(std::make_shared<const Scanned>(std::move(scanned)));
    samples.ids.add(std::make_shared<const BatchIds>(std::move(ids)));
}

void Accumulator::fold_in_parts(const Batch &batch, std::int64_t first, std::span<const SamplePriority> priorities) {
    const std::int64_t length = part_length(batch);
    if (length == batch.samples) {
        fold_now(Scanned::read(*plan, batch), first, priorities);
        return;
    }
    for (std::int64_t begin = 0; begin < batch.samples; begin += length) {
        const Batch part = batch.part(begin, std::min(batch.samples, begin + length));
        Scanned scanned;
        try {
            scanned = Scanned::read(*plan, part);
        } catch (const Error &error) {
            if (error.status == DDPEVAL_BAD_INPUT) {
                Scanned::read(*plan, batch); // Its message has the caller's shapes.
            }
            throw;
        }
        fold_now(scanned, first + begin, priorities.empty() ? priorities : priorities.subspan(begin, part.samples));
    }
}

void Accumulator::fold_now(const Scanned &scanned, std::int64_t first, std::span<const SamplePriority> priorities) {
    const Array<std::int64_t> order = positions(first, plan->ordered() ? scanned.samples : 0);
    for (Aggregation &aggregation : aggregations) {
        aggregation.add(scanned, {0, scanned.samples, order.data()}, nullptr, budget);
    }
    samples.folded += SampleCount::of(priorities, scanned.samples);
    if (!std::exchange(has_origin_, true)) {
        const std::uint64_t origin = random_origin();
        samples.origins.insert(std::ranges::lower_bound(samples.origins, origin), origin);
    }
    const std::size_t before = samples.ids.bytes();
    for (std::int64_t begin = 0, end = 0; spec.dataset.implies_ids() && begin < scanned.samples; begin = end) {
        const SamplePriority priority = priorities.empty() ? SamplePriority::full : priorities[begin];
        end = priorities.empty() ? scanned.samples : begin + 1;
        samples.ids.add({layout, first + begin, first + end, priority});
    }
    budget.change(before, samples.ids.bytes());
}

void Accumulator::fold_waiting(std::span<const std::int64_t> dropped, const KeyTexts &all_texts,
                               MemoryBudget &account) {
    const KeyOrder id_order(plan->id(), all_texts);
    std::vector<std::shared_ptr<const BatchIds>> all_ids = samples.ids.take_batches();
    // Threads need several batches at once, whose memory is then freed that much later.
    const std::size_t step_bytes = threads_at_hand() > 1 && !account.limited() ? std::size_t{32} << 20U : 0;
    std::vector<Array<std::int64_t>> orders;
    std::vector<WaitingRun> runs;
    std::int64_t first = 0;
    for (std::size_t b = 0, folded = 0, bytes = 0; b < waiting.size(); ++b) {
        const Scanned &scanned = *waiting[b];
        const BatchIds &ids = *all_ids[b];
        Array<std::int64_t> &order = orders.emplace_back(plan->ordered() ? scanned.samples : 0);
        for (std::int64_t i = 0; i < std::ssize(order); ++i) {
            order[i] = id_order.of(ids.id(i));
        }
        for (std::int64_t begin = 0, end = 0; begin < scanned.samples; begin = end + 1) {
            end = dropped.empty() ? scanned.samples : std::min(dropped.front() - first, scanned.samples);
            dropped = dropped.subspan(end < scanned.samples ? 1 : 0);
            if (end > begin) {
                runs.push_back({&scanned, {begin, end, order.data()}, ids.pieces.empty() ? nullptr : &ids});
            }
        }
        first += scanned.samples;
        bytes += scanned.bytes() + order.bytes();
        if (bytes < step_bytes && b + 1 < waiting.size()) {
            continue;
        }
        for (Aggregation &aggregation : aggregations) {
            aggregation.add(runs, account);
        }
        for (; folded <= b; ++folded) {
            account.give_back(waiting[folded].use_count() == 1 ? waiting[folded]->bytes() + all_ids[folded]->bytes()
                                                               : 0);
            waiting[folded].reset();
            all_ids[folded].reset();
        }
        runs.clear();
        orders.clear();
        bytes = 0;
    }
    waiting.clear();
}

std::size_t Accumulator::own_bytes() const {
    std::size_t total = texts.bytes();
    for (const Aggregation &aggregation : aggregations) {
        total += aggregation.bytes();
    }
    return total;
}

std::size_t Accumulator::bytes() const {
    std::size_t total = own_bytes() + samples.ids.bytes();
    for (const std::shared_ptr<const Scanned> &scanned : waiting) {
        total += scanned->bytes();
    }
    return total;
}

} // namespace ddpeval
