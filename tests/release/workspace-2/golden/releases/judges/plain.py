def judge(case, criterion):
    promised = case.output.split(" in ")[1].split()[0]
    return "pass" if f" {promised} days" in case.context else "fail"
