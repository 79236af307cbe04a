"""What training produces, and its file: a zip of .npy arrays and JSON, with no pickle."""

import json
import zipfile
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from device_sim.encoder import Affine, DistanceCalibration, Encoder, Normalize, ProductQuantiser, Quantiser
from device_sim.errors import InputError
from device_sim.files import replacing
from edgehash_export.index_file import Calibration

FORMAT, VERSION = "edgehash-model", 2
DESCRIPTION = "model.json"
PRODUCT_ARRAYS = "centroids", "penalties", "first_rows", "refiners", "features"
OTHER = "other_"  # starts the names of the arrays of `Encoder.for_other_items`


@dataclass(frozen=True, eq=False)
class Model:
    """An encoder or, when it was trained from a matrix alone, the packed `codes` of that matrix's items."""

    bits: int
    encoder: Encoder | None = field(default=None, repr=False)
    codes: NDArray[np.uint64] | None = field(default=None, repr=False)
    calibration: Calibration = field(default=Calibration(), repr=False)
    embedder: str | None = None
    features: tuple[str, ...] = field(default=(), repr=False)  # the columns that it was trained on, if named
    summary: dict[str, Any] = field(default_factory=dict)  # the training's final figures
    history: list[dict[str, Any]] = field(default_factory=list, repr=False)  # and those of each round

    def info(self) -> dict[str, Any]:
        encoder = self.encoder
        return {
            "format": VERSION,
            "dimensions": encoder.dimensions if encoder else 0,
            "features": list(self.features),
            "bits": self.bits,
            "metric": encoder and encoder.metric,
            "scoring": encoder.scoring if encoder else "hamming",
            "coding": encoder.coding if encoder else "signs",
            "embedder": self.embedder,
            **self.summary,
            "history": self.history,
        }

    def save(self, path: str | PathLike[str]) -> None:
        """Replaces an earlier model whole, and no other kind of file."""
        path = Path(path)
        check_model_destination(path)
        arrays: dict[str, Any] = {"codes": self.codes, "curve": self.calibration.curve}
        described = {
            name: getattr(self, name) for name in ("bits", "embedder", "features", "summary", "history")
        }
        described |= {"format": FORMAT, "version": VERSION, "usual": self.calibration.usual, "encoder": None}
        if self.encoder:
            described["encoder"] = _describe(self.encoder, arrays)

        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(
                zipfile.ZipInfo(DESCRIPTION), json.dumps(described, default=lambda number: number.item())
            )
            for name, array in arrays.items():
                if array is not None:
                    with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Model":
        described = _description(Path(path))
        if described is None:
            raise InputError(
                f"{path} is not an edgehash model" if Path(path).exists() else f"{path}: no such file"
            )
        try:
            if described["version"] > VERSION:
                raise InputError(
                    f"{path} has format version {described['version']}; this edgehash reads {VERSION}"
                )
            with np.load(path, allow_pickle=False) as arrays:
                return Model(
                    encoder=described["encoder"] and _encoder(described["encoder"], arrays),
                    codes=arrays.get("codes"),
                    features=tuple(described["features"]),
                    calibration=Calibration(tuple(described["usual"]), arrays.get("curve")),
                    **{name: described[name] for name in ("bits", "embedder", "summary", "history")},
                )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is damaged: {error}") from None


def _describe(encoder: Encoder, arrays: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """What JSON can hold. The rest is put in `arrays`."""
    own: dict[str, Any] = {"centre": encoder.centre, "weights": encoder.weights, "offset": encoder.offset}
    for number, step in enumerate(encoder.steps):
        own |= {f"step{number}_{name}": array for name, array in vars(step).items()}
    quantiser = dict(vars(encoder.quantiser)) if encoder.quantiser else {}
    own["quantiser"] = quantiser.pop("parameters", None)
    own |= {name: quantiser.pop(name, None) for name in PRODUCT_ARRAYS}
    arrays |= {prefix + name: array for name, array in own.items()}
    return {
        "metric": encoder.metric,
        "steps": ["affine" if isinstance(step, Affine) else "normalize" for step in encoder.steps],
        "quantiser": quantiser,
        "calibration": encoder.calibration._asdict(),
        "for_other_items": encoder.for_other_items and _describe(encoder.for_other_items, arrays, OTHER),
    }


def _encoder(described: dict[str, Any], arrays: Any, prefix: str = "") -> Encoder:
    steps = tuple(
        Affine(arrays[f"{prefix}step{number}_weights"], arrays[f"{prefix}step{number}_offset"])
        if kind == "affine"
        else Normalize()
        for number, kind in enumerate(described["steps"])
    )
    quantiser: Quantiser | ProductQuantiser | None = None
    if f"{prefix}centroids" in arrays:
        own = {name: arrays[prefix + name] for name in PRODUCT_ARRAYS}
        quantiser = ProductQuantiser(**own, **described["quantiser"])
    elif described["quantiser"]:
        quantiser = Quantiser(arrays[f"{prefix}quantiser"], **described["quantiser"])
    other = None if prefix else described.get("for_other_items")
    encoder = Encoder(
        metric=described["metric"],
        **{name: arrays[prefix + name] for name in ("centre", "weights", "offset")},
        steps=steps,
        quantiser=quantiser,
        calibration=DistanceCalibration(**described.get("calibration", {})),
        for_other_items=other and _encoder(other, arrays, OTHER),
    )
    encoder.project(np.ones((0, encoder.dimensions), np.float32))  # raises if the shapes do not fit together
    return encoder


def _description(path: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            described = json.loads(archive.read(DESCRIPTION))
    except (FileNotFoundError, IsADirectoryError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile):
        return None
    return described if isinstance(described, dict) and described.get("format") == FORMAT else None


def check_model_destination(path: Path) -> None:
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or _description(path))):
        raise InputError(f"{path} exists and is not an edgehash model; choose another name")
