import tempfile

from ra_ngcf.core.executors import Executors
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.base import TrainingData
from ra_ngcf.models.fitting import fit_models
from ra_ngcf.models.item_statistics import ItemStatistics


def fitted(build, kind):
    """One model on all of a build's rows, in this process."""
    with tempfile.TemporaryDirectory() as folder:
        data = TrainingData(View(build, "full"), build.config, Folder(folder))
        fit_models(list({ItemStatistics, kind}), [data], Executors())
        return kind.load(data.folder / "full")
