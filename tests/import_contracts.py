"""A contract for import-linter, which pyproject.toml names. Its own contracts find circles only between folders."""

import graphlib

from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    """No module imports itself by way of others, even inside a function or only for its types."""

    def check(self, graph, verbose):
        imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"circle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["circle"]))
