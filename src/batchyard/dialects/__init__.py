"""Dialects only translate: text to a request, a view to text, a refusal to their own wording.

Each is a package with three modules, loaded only when needed:

- `script.translate(script, origin)` returns the `JobRequest` for a job script;
- `variables.job_variables(context)` returns the `JobVariables` of a starting member;
- `commands.COMMANDS` maps the name of each classic command to a `Command`.
"""
