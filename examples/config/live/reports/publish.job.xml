<job order="yes" stop_on_error="no">
  <process file="echo" param="publishing ${SCHEDULER_PARAM_REGION}"/>
</job>
