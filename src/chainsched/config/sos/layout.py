"""SOS's two layouts: one file, and a hot folder. A file may have a folder beside it."""

import posixpath
from pathlib import Path

from chainsched.config import values
from chainsched.config.blueprint import Blueprint
from chainsched.config.problems import Problem
from chainsched.config.sos import chains, commands, run_time
from chainsched.config.sos.element import Element, Origin, open_file
from chainsched.config.sos.index import KINDS, Index
from chainsched.config.sos.jobs import Jobs
from chainsched.operations import LEVELS
from chainsched.support import near_miss

_WRAPPERS = {
    "locks": "lock",
    "process_classes": "process_class",
    "schedules": "schedule",
    "jobs": "job",
    "job_chains": "job_chain",
}


def read_sos(blueprint: Blueprint, path: Path) -> None:
    reader = _Reader(blueprint)
    if path.is_dir():
        reader.hot_folder(path)
    else:
        reader.single_file(path)
    reader.define()


class _Reader:
    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._index = Index()
        self._commands: list[Element] = []
        self._other_files: list[Path] = []

    def hot_folder(self, path: Path) -> None:
        self.folder(Origin(path, path))
        if not (self._blueprint.problems or any(self._index.elements.values())):
            message = "it defines nothing, as it holds no file such as NAME.job.xml"
            self._blueprint.warnings.append(Problem(str(path), None, message))

    def single_file(self, path: Path) -> None:
        spooler = open_file(self._blueprint, Origin(path, path.parent), "spooler", *KINDS)
        if spooler is None:
            return
        if spooler.tag != "spooler":
            spooler.refuse("this is one file of a hot folder; give the folder")
            return
        config = spooler.one("config")
        if config is None:
            spooler.complain("it needs a <config>")
            return
        places = {"configuration_directory": config.path, "include_path": config.path}
        given = {key: path.parent / place for key, place in config.pick(places).items()}
        live = given.get("configuration_directory", path.parent / "live")
        has_folder = "configuration_directory" in given or live.is_dir()
        root = live if has_folder else path.parent
        config.origin = Origin(path, root, "", given.get("include_path"))
        self._settings(config)
        for wrapper, kind in _WRAPPERS.items():
            for element in config.within(wrapper, kind):
                # The process class with no name is that of the jobs that name none.
                is_default = kind == "process_class" and not element.given.get("name")
                name = (
                    element.get("name", str, "")
                    if is_default
                    else element.need("name", element.resolve)
                )
                if name is None:
                    element.skip()
                else:
                    self._index.add(element, name)
        self._commands = config.within("commands", *commands.STARTS)
        if has_folder:
            self.folder(config.origin._replace(path=live))

    def _settings(self, config: Element) -> None:
        blueprint, settings = self._blueprint, self._blueprint.settings
        self._index.spooler_id = config.get("spooler_id", values.text, "")
        blueprint.timezone = config.get("time_zone", values.zone) or blueprint.timezone
        blueprint.scheduler["timezone"] = blueprint.scheduler.get("timezone") or blueprint.timezone
        blueprint.params = {**blueprint.params, **commands.params(config)}
        if own := run_time.holidays(config):
            blueprint.holidays = blueprint.holidays | own if blueprint.holidays else own
        # What a TOML file around it says comes first. To SOS, port 0 is none.
        both = config.get("port", values.port)
        tcp, udp = (config.get(key, values.port, both) or None for key in ("tcp_port", "udp_port"))
        settings.tcp_port = tcp if settings.tcp_port is None else settings.tcp_port
        settings.udp_port = udp if settings.udp_port is None else settings.udp_port
        address = config.get("ip_address", values.name)
        settings.bind = settings.bind or address
        for rule in config.within("security", "allowed_host"):
            host, level = rule.need("host", values.host), rule.need("level", values.choice(LEVELS))
            if host and level:
                settings.allowed_hosts.setdefault(host, level)

    def folder(self, origin: Origin, trail: tuple[Path, ...] = ()) -> None:
        """`origin.path` is the folder, and `trail` holds the real paths of those above it."""
        try:
            listing, real = self._blueprint.files.listing(origin.path), origin.path.resolve()
        except OSError as error:
            self._blueprint.problems.append(Problem.unreadable(origin.path, error))
            return
        if real in trail:
            message = "this link leads back to a folder that holds it; remove it"
            self._blueprint.problems.append(Problem(str(origin.path), None, message))
            return
        for name, is_folder in listing:
            inner = origin._replace(path=origin.path / name)
            if is_folder:
                inner = inner._replace(folder=posixpath.join(origin.folder, name))
                self.folder(inner, (*trail, real))
            else:
                self._file(inner)

    def _file(self, origin: Origin) -> None:
        own_name, _, kind = origin.path.stem.rpartition(".")
        kind = kind.lower() if own_name else ""
        if kind in KINDS:
            name = posixpath.join(origin.folder, own_name)
            if element := open_file(self._blueprint, origin, kind):
                if element.get("name", values.text, own_name) != own_name:
                    element.warn(f'name= has no effect: the file names it "{own_name}"')
                self._index.add(element, name)
            elif kind in ("job", "job_chain"):
                self._blueprint.unreadable.add(name)
        else:
            self._other_files.append(origin.path)

    def define(self) -> None:
        blueprint, index, elements = self._blueprint, self._index, self._index.elements
        schedules = run_time.Schedules(elements["schedule"])
        jobs = Jobs(index, schedules)
        for name, element in elements["job"].items():
            jobs.read(element, name)
        for name, element in elements["job_chain"].items():
            chains.read(element, name, index, jobs.setbacks)
        for name, element in elements["order"].items():
            self._order_file(element, name, schedules)
        for number, element in enumerate(self._commands, 1):
            if element.tag == "start_job":
                commands.start_job(element, index, number)
            else:
                chain, id = index.chain(element), element.get("id", values.name)
                commands.order(element, chain, id, f"{chain},{id or f'#{number}'}", schedules)
        for path in self._other_files:
            if path not in blueprint.files:
                hint = near_miss(path.stem.rpartition(".")[2], KINDS)
                message = f"it is not named NAME.KIND.xml, and no file includes it{hint}"
                blueprint.warnings.append(Problem(str(path), None, message))

    def _order_file(self, order: Element, name: str, schedules: run_time.Schedules) -> None:
        folder, file = posixpath.split(name)
        chain, comma, id = file.partition(",")
        if not (chain and comma and id):
            order.refuse("the file of an order is named CHAIN,ID.order.xml")
            return
        chain = posixpath.join(folder, chain)
        said = order.get("job_chain", order.resolve, chain), order.get("id", values.text, id)
        if said != (chain, id):
            order.complain(
                f'the file\'s name says job_chain="{chain}" and id="{id}"; make them agree'
            )
        self._blueprint.refer(order, "job_chain", "chain", chain)
        commands.order(order, chain, id, name, schedules)
