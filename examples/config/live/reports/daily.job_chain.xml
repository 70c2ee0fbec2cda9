<job_chain>
  <job_chain_node state="collect" job="collect" on_error="setback" error_state="failed"/>
  <job_chain_node state="publish" job="publish" error_state="failed"/>
  <job_chain_node.end state="done"/>
  <job_chain_node.end state="failed"/>
</job_chain>
