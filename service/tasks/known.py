"""The tasks, by their names in the settings."""

from collections.abc import Mapping

from labelsieve.service.tasks.base import Task
from labelsieve.service.tasks.classification import Classification
from labelsieve.service.tasks.regression import Regression

CLASSIFICATION, REGRESSION = Classification(), Regression()
TASKS: Mapping[str, Task] = {"classification": CLASSIFICATION, "regression": REGRESSION}
