from dataclasses import dataclass, fields

import h5py

from napari_mosaic.io import records
from napari_mosaic.io.acquisition_schema import ACQUISITION
from napari_mosaic.io.run_schema import RUN


def within(schema):
    yield schema
    for _, inner in schema.entries.values():
        if inner:
            yield from within(inner)


def test_every_field_has_a_name_in_the_file():
    for schema in [*within(ACQUISITION), *within(RUN)]:
        stored = {field for field, _ in schema.entries.values()}
        assert stored == {field.name for field in fields(schema.kind)} - {"shots"}, schema.kind


def test_a_renamed_field_keeps_its_name_in_the_file(tmp_path):
    @dataclass
    class Renamed:
        read_noise: float

    schema = records.Schema(Renamed, sigma="read_noise")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        records.store(file, schema.dump(Renamed(2.5)))
        assert dict(file.attrs) == {"sigma": 2.5}
        assert records.load(tmp_path / "a.h5", file, schema) == Renamed(2.5)
