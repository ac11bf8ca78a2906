"""The members that a pool can have."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from labelsieve.learners.classification.member_weights import Schedule
from labelsieve.learners.interface import Columns
from labelsieve.learners.kernels.ntk import Fading, ReluNtk
from labelsieve.learners.members.base import Member, TrainingData
from labelsieve.learners.members.growing import GrowingMember
from labelsieve.learners.members.kernel import KernelDesign, KernelMember
from labelsieve.learners.members.network import FrozenMember, TrainedMember
from labelsieve.learners.members.river import RiverMember
from labelsieve.learners.members.trees import TreeMember, boosted_classes, forest_of_classes, splittable
from labelsieve.learners.options import ModelOptions
from labelsieve.learners.transforms.views import principal_view, softened_view, standard_view


class MemberSpec(NamedTuple):
    make: Callable[[], Member[TrainingData]]
    schedule: Schedule = Schedule()
    learns_scales: bool = False
    gives_widths: bool = True
    splits: bool = False
    """Whether it needs numbers or categories."""


def _kernel(design: KernelDesign, **schedule: Any) -> MemberSpec:
    return MemberSpec(
        partial(KernelMember, design),
        Schedule(**schedule, short_memory=design.window is not None),
        design.learns_scales,
    )


_BUILT_IN: Mapping[str, MemberSpec] = {
    "plain": _kernel(KernelDesign()),
    "smooth": _kernel(KernelDesign(principal_view, ridge=0.2)),
    "scaled": _kernel(KernelDesign(softened_view, ridge=0.2, learns_scales=True)),
    "gradient": _kernel(KernelDesign(learns_scales=True, geometry="gradient")),
    "within-class": _kernel(KernelDesign(geometry="within-class")),
    "shapes": _kernel(KernelDesign(ridge=0.05, sees_shapes=True)),
    "graph": _kernel(KernelDesign(ridge=0.05, geometry="within-class", diffuses=True)),
    "recent": _kernel(
        KernelDesign(softened_view, ridge=0.1, learns_scales=True, window=240, fading=Fading(ReluNtk(), 0.9, 20.0)),
        joins_at=60,
        longest_absence=40,
    ),
    "trained": MemberSpec(TrainedMember, Schedule(joins_at=300, absence=0.25)),
    "boosted": MemberSpec(partial(TreeMember, boosted_classes), Schedule(joins_at=20), gives_widths=False, splits=True),
    "forest": MemberSpec(
        partial(TreeMember, forest_of_classes), Schedule(joins_at=20), gives_widths=False, splits=True
    ),
    "frozen-finite": MemberSpec(FrozenMember),
    "frozen": _kernel(KernelDesign(standard_view, ridge=0.03)),
}


def _every_member(options: ModelOptions) -> dict[str, MemberSpec]:
    specs = {**_BUILT_IN, "growing": MemberSpec(partial(GrowingMember, options.growth))}
    for name, river in options.river.items():
        specs[f"river-{name}"] = MemberSpec(partial(RiverMember, river), gives_widths=False)
    return specs


def roster(options: ModelOptions, columns: Columns) -> dict[str, MemberSpec]:
    """Those that the options choose. One of them is there from the first label."""
    known = _every_member(options)
    if options.recipe.model == "one-kernel":
        return {"frozen": known["frozen"]}
    suitable = [name for name in options.members if splittable(columns).any() or not known[name].splits]
    # Texts cluster by their wording. Gaussians follow that, and then confirm their own mistakes.
    suitable = [name for name in suitable if name != "shapes" or "text" not in columns.kind]
    # The query rule needs widths, which trees do not have.
    helper = [] if any(known[name].gives_widths for name in suitable) else ["plain"]
    specs: dict[str, MemberSpec] = {name: known[name] for name in (*helper, *suitable)}
    first = min(specs, key=lambda name: specs[name].schedule.joins_at)
    specs[first] = specs[first]._replace(schedule=specs[first].schedule._replace(joins_at=0))
    return specs | {f"river-{name}": known[f"river-{name}"] for name in options.river}
