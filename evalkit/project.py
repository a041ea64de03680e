"""The Python interface. Each method is the workflow behind the command of the same name."""

from evalkit.plans.context import Context
from evalkit.workflows.ablate import ablate
from evalkit.workflows.add import add
from evalkit.workflows.audit import audit
from evalkit.workflows.compare import compare
from evalkit.workflows.demo import demo
from evalkit.workflows.doctor import doctor
from evalkit.workflows.draft import draft
from evalkit.workflows.freeze import freeze
from evalkit.workflows.history import history
from evalkit.workflows.import_results import import_results
from evalkit.workflows.init import init
from evalkit.workflows.learn import learn
from evalkit.workflows.lessons import lessons
from evalkit.workflows.nightly import nightly
from evalkit.workflows.prune import prune
from evalkit.workflows.recall import recall
from evalkit.workflows.report import report
from evalkit.workflows.run import run
from evalkit.workflows.show import show
from evalkit.workflows.sql import sql
from evalkit.workflows.undo import undo


class Project(Context):
    """The project in a folder: `Project(".").run()`.

    Every result prints well in a terminal or a notebook, and has `to_frame()` and `to_json()`.
    """

    demo = staticmethod(demo)
    init = init
    draft = draft
    freeze = freeze
    doctor = doctor

    lessons = lessons
    run = run
    ablate = ablate
    compare = compare
    nightly = nightly
    import_results = import_results

    prune = prune
    undo = undo
    audit = audit
    add = add
    learn = learn
    recall = recall
    history = history

    report = report
    show = show
    sql = sql
