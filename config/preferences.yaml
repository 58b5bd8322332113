# Preferences for orchestrated runs. Copy this file to one of:
#
#   <project>/.agents/preferences.yaml   for one project
#   ~/.agents/preferences.yaml           for all of yours
#
# The project's file wins, key by key. Other tools share these files, so Autopilot ignores keys that it doesn't know.

orchestration:
  # What `autopilot run init` and the init_run tool do when a run can't be tracked:
  #   prompt    ask; abort on no, or if there is nobody to ask (the default)
  #   required  abort
  #   optional  go on untracked, with a notice of one line
  # `--mcp-policy` and AUTOPILOT_MCP_POLICY outrank this.
  mcp_policy: required

artifacts:
  # Runs are kept in <base_dir>/projects/<slug>/tickets/<ticket>/<run>/.
  # `~` is your home, and a relative path starts at the project's root. The default is ~/.ai.
  base_dir: ~/.ai

project:
  # The project's folder under <base_dir>/projects/. The default is the name of the project's own folder.
  slug: notes
  # Put before a bare number taken from the branch: `41-search` is then the ticket NOTES-41.
  ticket_ref_prefix: NOTES-
