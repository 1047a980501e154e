"""Pictures, tables and widgets, each a function of a trace. docs/views.md shows them all."""

from npulab.profile.chrome_trace import write_chrome_trace
from npulab.profile.diagnosis import Diagnosis, diagnose
from npulab.profile.formats import format_bytes, format_number
from npulab.profile.metrics import Metrics, measure
from npulab.profile.msprof import msprof_tables, write_csv
from npulab.profile.tiles import Store, find_store, tile_of
from npulab.views.canvas import HATCH, Canvas, beside
from npulab.views.charts import fidelity, floats, roofline
from npulab.views.charts.bars import bars, heatmap
from npulab.views.charts.plot import Plot
from npulab.views.charts.utilisation import core_chart, pipe_bars, share_bars
from npulab.views.diagrams import bank_grid, blocks, matrices, splits, tour
from npulab.views.diagrams.launch_graph import operator_graph
from npulab.views.diagrams.memory_maps import memory_map, ub_map
from npulab.views.diagrams.structs import fields
from npulab.views.differences import difference
from npulab.views.display import expect_error, show, stack
from npulab.views.listings import source
from npulab.views.markup import finding, note, table, text
from npulab.views.notebook import hide_warnings
from npulab.views.report import (
    diagnosis,
    findings,
    launch_table,
    line_table,
    path_table,
    pipe_table,
    profile,
    profile_text,
    summary,
    summary_bundle,
)
from npulab.views.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MUTED,
    ORANGE,
    PANEL,
    PURPLE,
    RED,
    SKY,
    YELLOW,
    tile_colour,
    tint,
)
from npulab.views.timelines.still import compare, timeline
from npulab.views.view import Picture, View
from npulab.views.widgets.explorer import explore
from npulab.views.widgets.live_timeline import live_timeline
from npulab.views.widgets.predictions import predict
from npulab.views.widgets.steps import step_picture, stepper
from npulab.views.widgets.sweeps import sweep
