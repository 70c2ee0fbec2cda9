<order title="The north's report">
  <params>
    <param name="region" value="north"/>
  </params>
  <run_time schedule="/mornings"/>
</order>
