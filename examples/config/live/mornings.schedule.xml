<schedule time_zone="Europe/Berlin">
  <weekdays>
    <day day="1 2 3 4 5">
      <period single_start="06:30" when_holiday="next_non_holiday"/>
    </day>
  </weekdays>
  <holidays>
    <holiday date="2027-12-24"/>
  </holidays>
</schedule>
