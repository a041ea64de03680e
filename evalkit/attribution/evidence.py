"""Takes in rounds of trials: places the bets, then brings the tasks' models up to date."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.attribution import links, priors, rates
from evalkit.attribution.effects import Work, mean_effect, success_effects, work_of
from evalkit.attribution.record import Record
from evalkit.attribution.rounds import Flags, Floats, Ints, Round
from evalkit.attribution.specs import LessonSpec, TaskSpec
from evalkit.attribution.task_model import TaskModel, cells_of
from evalkit.attribution.wealth import (
    SHIFT_SIZES,
    SIGNS,
    at_risk,
    combined,
    cost_bets,
    e_values,
    portfolio,
    success_bets,
)

_NO_WORK = 0.02  # a change in cost below this share is no change in the agent's work


@dataclass(frozen=True)
class Fit:
    count: int  # of the task's trials that were on record
    model: TaskModel
    work: Work
    outdated: bool  # some of them were decided by a lesson that has gone, and are left out


class Evidence:
    """Models depend on the record alone, so a restored or replayed experiment equals a live one."""

    def __init__(
        self, lessons: Sequence[LessonSpec], tasks: Sequence[TaskSpec], record: Record
    ) -> None:
        self.lessons, self.tasks = lessons, tasks
        self.values = np.array([task.value for task in tasks], float)
        self.groups = links.groups_of(tasks)
        self._close, self.touches = links.closeness(lessons, tasks)
        self._row = {task.key: t for t, task in enumerate(tasks)}
        self._adopt(record, [])

    def _adopt(self, record: Record, more: Sequence[str]) -> None:
        ids = [*(lesson.id for lesson in self.lessons), *record.lessons, *more]
        self.record = record = record.arranged(ids, list(self._row))
        self.column = {name: j for j, name in enumerate(record.lessons)}
        height, width = len(self.tasks), len(record.lessons)
        gone = (0, width - len(self.lessons))
        self.pointers = links.pointers(np.pad(self._close, ((0, 0), gone)), self.groups)
        self.tokens = np.pad([max(lesson.tokens, 1) for lesson in self.lessons], gone, "median")
        self.token_costs = np.pad([float(lesson.token_cost) for lesson in self.lessons], gone)
        self._fits: list[Fit | None] = [None] * height
        # What the fits say, side by side.
        self.factors, self.growth = np.ones((2, height, 2, width))
        self.success, self.cost = np.zeros((2, height, 2, width))
        self.noise = np.zeros(height)
        if not record.odds.all():
            record.odds = np.where(record.odds, record.odds, self.believe().odds.astype("f4"))

    def allow(self, lessons: Collection[str]) -> None:
        """Say which lessons the home has now."""
        if not all(name in self.column for name in lessons):
            self._adopt(self.record, list(lessons))
        live = np.zeros(len(self.column), bool)
        live[[self.column[name] for name in lessons]] = True
        if (live != self.record.live).any():
            self.record.live = live
            self._fits = [None] * len(self.tasks)

    def fit(self, task: int) -> Fit:
        count = len(self.record.results[task])
        spare = max(count.bit_length() - 5, 0)
        count = count >> spare << spare  # one trial in many is not worth a new fit
        fit = self._fits[task]
        if fit is None or fit.count != count:
            fit = self._fits[task] = self._refit(task, count)
        return fit

    def fit_all(self) -> list[Fit]:
        return [self.fit(task) for task in range(len(self.tasks))]

    def _refit(self, task: int, count: int) -> Fit:
        record = self.record
        masks, chances, results = record.trials(task, count)
        while True:
            odds = np.where(record.live | masks.any(0), record.odds[task], 1e-12).astype(float)
            model = TaskModel(masks, results[:, 0], odds, record.base, record.move)
            kept = ~masks[:, [j for j in model.members if not record.live[j]]].any(1)
            if kept.all():
                break
            masks, chances, results = masks[kept], chances[kept], results[kept]
        work = work_of(masks, chances, results[:, 1], self.token_costs)
        self.factors[task], self.growth[task] = model.factor, model.growth.mean(1)
        self.success[task], self.cost[task] = success_effects(model, chances), work.effects
        self.noise[task] = model.noise.mean()
        return Fit(count, model, work, len(masks) < count)

    def believe(self) -> priors.Beliefs:
        reaches = priors.reaches(self.pointers, self.record.reach)
        return priors.believe(
            self.factors, self.record.shifts, reaches, self.record.kinds, self.groups
        )

    def work(self) -> Floats:
        """[estimate/standard error, lesson] of the change in cost, without the lesson's tokens."""
        seen = ~np.isnan(self.cost[:, 0])
        count = seen.sum(0)
        estimate, error = mean_effect(np.nan_to_num(self.cost), np.ones(len(seen)))
        # A task without a measure could be moved by as much as it costs.
        bills = np.array([fit.work.bill if fit.work.trials else np.nan for fit in self.fit_all()])
        if not np.isnan(bills).all():
            unseen = np.nan_to_num(bills, nan=np.nanmean(bills)) ** 2 @ ~seen
            error = np.sqrt(error**2 + unseen / len(seen) ** 2)
        return np.where(count > 0, [estimate, error], np.nan)

    def own_tokens(self) -> Floats:
        """The most that each lesson's tokens could cost, though miscounted or read every turn."""
        return 3 * np.maximum(self.record.token_price * self.tokens, self.token_costs)

    def learn(self, batch: Round) -> None:
        self.allow(batch.lessons)
        record = self.record
        record.rounds += 1
        current = np.array([key in self._row for key in batch.tasks], bool)
        if not current.any():
            return
        tasks = np.array([self._row[key] for key in batch.tasks if key in self._row])
        columns = [self.column[name] for name in batch.lessons]
        percents = np.zeros((len(tasks), len(self.column)), np.uint8)
        masks = percents.astype(bool)
        percents[:, columns], masks[:, columns] = batch.chances[current], batch.masks[current]
        results = np.column_stack([batch.success, batch.cost])[current]
        if (percents % 100).any():
            self._bet(tasks, percents / 100, masks, results)
        found = ~np.isnan(results[:, 0])
        np.add.at(record.lost, tasks[~found], 1)
        for task in np.unique(tasks[found]):
            rows = found & (tasks == task)
            record.add(task, percents[rows], masks[rows], results[rows])
        if (trials := int(record.counts.sum())) >= max(1.25 * record.tuned_at, len(self.tasks), 16):
            self._tune()
            record.tuned_at = trials

    def _bet(self, tasks: Ints, chances: Floats, masks: Flags, results: Floats) -> None:
        record, luck = self.record, masks - chances
        forecasts = np.empty((2, len(tasks), 2, masks.shape[1]))
        rest, saving = np.empty(masks.shape), np.zeros(forecasts.shape[1:])
        for task in np.unique(tasks):
            rows, fit = tasks == task, self.fit(task)
            model, cells = fit.model, cells_of(masks[rows], fit.model.members)
            forecasts[:, rows] = model.rates[:, :, cells].swapaxes(1, 2)
            rate = np.repeat(model.rate[cells, None], masks.shape[1], 1)
            for i, j in enumerate(model.members):
                low, high = model.rate[cells & ~(1 << i)], model.rate[cells | 1 << i]
                rate[:, j] = low + chances[rows, j] * (high - low)
            rest[rows] = rate
            if fit.work.trials and fit.work.bill > 0:
                saving[rows] = self._saving(fit.work, masks[rows], luck[rows], results[rows, 1])
        self.fit_all()
        beliefs = self.believe()
        shifts = luck * np.tensordot(SHIFT_SIZES, (beliefs.kinds[priors.SHIFTS] * SIGNS).sum(1), 1)
        rest = (rest + rest * (1 - rest) * (shifts.sum(1, keepdims=True) - shifts)).clip(0, 1)

        lost = np.isnan(results[:, 0])
        strength = combined(e_values(record.wealth, record.thrift, self.pointers)) * record.live
        risk = at_risk(beliefs, strength, int(record.live.sum()))
        bets = success_bets(masks, chances, results[:, 0], forecasts, rest)
        thrift = np.log(cost_bets(masks, chances, saving))
        for task in np.unique(tasks):
            rows, shares = (tasks == task) & ~lost, risk * portfolio(beliefs, task)
            won = np.exp(np.log(bets[rows]).sum(0).clip(max=200))
            record.wealth[task] += np.log1p((shares * (won - 1)).sum(0))
            record.thrift[task] += thrift[rows].sum(0)
        record.shifts += np.log(bets[~lost, 1:]).sum(0)
        record.drawn += (luck != 0)[~lost].sum(0)
        if lost.any():
            record.lost_luck += luck[lost].sum(0), (chances * (1 - chances))[lost].sum(0)
            shares = np.array([risk * portfolio(beliefs, task) for task in tasks])
            ends = [np.full(len(tasks), end) for end in (0.0, 1.0)]
            won = [shares * (success_bets(masks, chances, e, forecasts, rest) - 1) for e in ends]
            record.lost_wealth += np.log1p(np.sum(won, 2).min(0))[lost].sum(0)

    def _saving(self, work: Work, masks: Flags, luck: Floats, cost: Floats) -> Floats:
        """[trial, sign, lesson]. A saving must beat the lesson's tokens; harm must not be them."""
        slack = _NO_WORK * work.bill
        own = self.own_tokens()
        allowed = np.array([-slack * np.ones_like(own), own + 2 * slack])
        extra = (cost - masks @ self.token_costs - work.mean)[:, None, None]
        extra = extra + luck[:, None] * (self.token_costs - allowed)
        scale = 1.3 * np.hypot(work.spread, work.bill * max(0.03, 0.4 / work.trials))
        saving = np.nan_to_num(-extra / scale).clip(-1, 1)
        saving[:, 1] *= own < work.bill + work.spread * 2  # else no bet on harm could win
        return np.asarray(saving)

    def _tune(self) -> None:
        record, fits = self.record, self.fit_all()
        beliefs = self.believe()
        live = record.live
        record.kinds = priors.learn_kinds(beliefs.fits[..., live], beliefs.idle[live])
        record.reach = priors.learn_reach(beliefs, self.pointers, record.reach)
        record.odds = self.believe().odds.astype(np.float32)
        unmoved = sum(fit.model.posterior[0] * (1 - fit.model.chance.sum()).clip(0) for fit in fits)
        record.base = priors.learn_shares(np.asarray(unmoved), rates.BASE, 10)
        moves = sum(fit.model.moves_seen for fit in fits)
        record.move = priors.learn_shares(np.asarray(moves), rates.MOVE, 5)

        # Most lessons leave the agent's work alone, so the cheaper ones show what a token costs.
        estimate, error = self.work()
        prices = ((np.abs(estimate + self.token_costs) + error) / self.tokens)[live]
        prices = np.sort(prices[~np.isnan(prices)])
        if len(prices) > 1:
            record.token_price = float(prices[(len(prices) - 1) // 4])
        elif self.token_costs.any():
            record.token_price = 0.0
        self._fits = [None] * len(fits)
