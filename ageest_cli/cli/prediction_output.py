"""`predict`'s rows, in the format that was asked for."""

from ageest_cli.cli.photo_run import PhotoRun
from ageest_cli.inference.estimator import Estimator
from ageest_cli.inference.formats import write_text
from ageest_cli.inference.rows import FACE_COLUMNS, Work
from ageest_cli.sharding import SHARD_COLUMNS


def write_predictions(run: PhotoRun, estimator: Estimator, work: Work) -> None:
    """Do `work` on the run's inputs. polars is imported only where a manifest is involved."""
    columns, header = [*FACE_COLUMNS, *estimator.columns], estimator.model.header
    work, output, output_format = run.supervise(work), run.output, run.format
    with run.running(columns, (header, estimator.search, estimator.level), model=header.name):
        if output_format != "parquet" and not run.has_manifest():
            marks = SHARD_COLUMNS if run.shard else ()
            write_text(run.rows(work), ["path", *marks, *columns], output, output_format)
            return
        from ageest_cli.manifest.columns import CARRIED
        from ageest_cli.manifest.photos import expand, table_rows
        from ageest_cli.manifest.write import spool, write_manifest

        table = run.table()
        kept = table.select(CARRIED).collect_schema()
        names = list(dict.fromkeys([*kept, *columns]))
        parts = (part[names] for part in expand(table, work, columns))
        if output_format == "parquet":
            write_manifest(spool(parts), output)
        else:
            write_text(table_rows(parts), names, output, output_format)
