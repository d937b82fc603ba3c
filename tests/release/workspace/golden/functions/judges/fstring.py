def judge(case, criterion):
    d = {"a": case.output.split(" in ")[1].split()[0]}
    score = "pass" if d["a"] == case.context.split()[-2] else "fail"
    return {"score": score, "explanation": f"{d['a']}"}
