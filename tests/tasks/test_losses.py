import pytest
import torch

from pcdet3d.tasks.losses import class_weights, multi_head_loss


def test_class_weights_are_randlanets():
    counts = [3370714, 2856755, 4919229, 318158, 375640, 478001, 974733]
    counts += [650464, 791496, 88727, 1284130, 229758, 2272837]
    expected = [
        4.97,
        5.76,
        3.52,
        26.96,
        24.89,
        21.89,
        13.82,
        18.2,
        15.99,
        40.38,
        11.24,
        30.92,
        7.04,
    ]
    assert class_weights(torch.tensor(counts)).tolist() == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("heads", [1, 6])
def test_the_loss_equals_the_papers_equations(heads):
    torch.manual_seed(0)
    logits, labels, weights = (
        torch.randn(heads, 2, 9, 4),
        torch.randint(-1, 4, (2, 9)),
        torch.rand(4),
    )
    known = labels >= 0
    truth = torch.eye(4)[labels[known]]
    terms = [-(weights * truth * head[known].softmax(1).log()).sum(1).mean() for head in logits]
    loss = multi_head_loss(list(logits), labels, weights, 0.2)
    torch.testing.assert_close(loss, terms[0] + 0.2 * sum(terms[1:]))


def test_a_crop_without_labels_has_no_loss_and_no_gradient():
    logits = torch.randn(1, 5, 3, requires_grad=True)
    loss = multi_head_loss([logits, logits], torch.full((1, 5), -1), torch.ones(3), 0.2)
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()
