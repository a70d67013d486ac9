from streamefs.api.reach import LastSnapshots


def test_many_keys_share_the_room_and_one_with_an_incident_keeps_its_steps():
    kept = LastSnapshots(50)
    for step in range(20):
        for key in range(5000):
            kept.add({"key": str(key), "step": step, "incidents": ["i1"] * (key == 7 and step == 6)})
    assert [each["step"] for each in kept if each["key"] == "7"] == [*range(2, 20)]
    assert [each["step"] for each in kept if each["key"] == "8"] == [16, 17, 18, 19]
